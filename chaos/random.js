import { hash } from 'node:crypto';

/** The same seed and name give the same choices, whatever else is drawn meanwhile. */
export function randomFor(seed, name) {
  let drawn = 0;
  const below = (limit) => parseInt(hash('sha1', `${seed} ${name} ${drawn++}`).slice(0, 8), 16) % limit;
  return {
    below,
    pick: (list) => list[below(list.length)],
    shuffled: (list) =>
      list
        .map((item) => [below(1e9), item])
        .sort(([one], [other]) => one - other)
        .map(([, item]) => item),
  };
}
