interface Waiting<Item, Result> {
  items: Item[];
  weight: number;
  results: Promise<Result[]>;
}

export interface BatchLimits<Item> {
  maxItems: number;
  maxWeight?: number;
  weigh?(this: void, item: Item): number;
}

/** Round trips are the cost, so what one turn of the event loop asks of one group is sent together. */
export function batched<Item, Result>(
  send: (items: Item[], group: string) => Promise<Result[]>,
  { maxItems, maxWeight = Infinity, weigh }: BatchLimits<Item>,
): (group: string, item: Item) => Promise<Result> {
  const open = new Map<string, Waiting<Item, Result>>();

  function openBatch(group: string): Waiting<Item, Result> {
    const items: Item[] = [];
    const results = new Promise<Result[]>((resolve) => {
      setImmediate(() => {
        if (open.get(group) === batch) open.delete(group);
        resolve(send(items, group));
      });
    });
    const batch = { items, weight: 0, results };
    open.set(group, batch);
    return batch;
  }

  return (group, item) => {
    const batch = open.get(group) ?? openBatch(group);
    const index = batch.items.push(item) - 1;
    batch.weight += weigh?.(item) ?? 0;
    if (batch.items.length >= maxItems || batch.weight >= maxWeight) open.delete(group);
    return batch.results.then((results) => results[index] as Result);
  };
}
