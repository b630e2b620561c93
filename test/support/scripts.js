import fc from 'fast-check';
import { World } from './world.js';

const WEIGHTS = {
  work: 30,
  finishAttempt: 10,
  decide: 8,
  submit: 3,
  resolve: 4,
  loseWorker: 3,
  passTime: 3,
  answer: 2,
  retry: 2,
  reconcile: 6,
};
const moveNames = Object.keys(new World().moves).flatMap((name) =>
  Array.from({ length: WEIGHTS[name] ?? 1 }, () => name),
);
// A move is a name and the number from which its choices are drawn. Unbiased, or most would be the first.
export const moves = fc.array(fc.noBias(fc.tuple(fc.constantFrom(...moveNames), fc.nat())), {
  maxLength: 150,
  size: 'max',
});

export function play(script, afterEach = () => {}) {
  const world = new World();
  for (const [name, choices] of [['submit', 0], ...script]) {
    let left = choices;
    world.moves[name]((list) => {
      const chosen = list[left % list.length];
      left = Math.floor(left / Math.max(list.length, 1));
      return chosen;
    });
    afterEach(world);
  }
  return world;
}

export const seed = Number(process.env.SEED ?? 1);
