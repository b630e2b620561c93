import type { FastifyRequest } from 'fastify';
import type { Page, PageOptions } from '../index.ts';
import { keyOf, sharesTenant } from './access.ts';

const LONGEST_STRIDE = 1000;

type Filter = PageOptions & { limit: number; tenant?: string };

const lastReads = new Map<string, Promise<unknown>>();

/** Reading past what is hidden is dear, so each caller gets one such read at a time, however often they ask. */
function inTurn<Value>(key: string, read: () => Promise<Value>): Promise<Value> {
  const mine = (lastReads.get(key) ?? Promise.resolve()).then(read, read);
  lastReads.set(key, mine);
  return mine.finally(() => lastReads.get(key) === mine && lastReads.delete(key));
}

/**
 * A full page of what the caller may see, within their tenant. A cursor names the item that it follows, so a
 * page is made to end on one that is shown.
 */
export async function visiblePage<Item extends { tenant?: string }, Wanted extends Filter>(
  { caller, socket }: Pick<FastifyRequest, 'caller' | 'socket'>,
  { tenant = caller.tenant, ...filter }: Wanted,
  list: (filter: Filter) => Promise<Page<Item>>,
  isVisible: (item: Item) => boolean | Promise<boolean>,
): Promise<Page<Item>> {
  const items: Item[] = [];
  if (!sharesTenant(caller, { tenant })) return { items };
  let { cursor, limit: stride } = filter;
  const read = async () =>
    socket.destroyed ? { items: [] } : list({ ...filter, tenant, cursor, limit: stride });
  for (let isFirst = true; ; isFirst = false) {
    const page: Page<Item> = await (isFirst ? read() : inTurn(keyOf(caller), read));
    const verdicts = await Promise.all(
      page.items.map(async (item) => sharesTenant(caller, item) && isVisible(item)),
    );
    const shown = page.items.filter((_, at) => verdicts[at]);
    const filling = shown[filter.limit - items.length - 1];
    if (filling && filling !== page.items.at(-1)) {
      stride = page.items.indexOf(filling) + 1;
      continue;
    }
    items.push(...shown);
    if (filling || page.cursor === undefined) return { items, cursor: page.cursor };
    cursor = page.cursor;
    stride = Math.min(stride * 4, LONGEST_STRIDE);
  }
}
