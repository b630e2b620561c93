// One turn at its usual size and at ten times that, to show how cost grows.
import { randomBytes, randomUUID } from 'node:crypto';
import { z } from 'zod';
import { text200 } from './approval-turn.js';
import { onFreshRedis, sampled, timed } from './stage.js';

const echo = {
  description: 'Gives its input back',
  input: z.object({ text: z.string() }),
  approval: false,
  run: (input) => input,
};

async function* model({ step, context: { steps = 0, calls = 1, bytes = 200 } }) {
  if (step >= steps) return yield { type: 'text', text: text200() };
  const text = randomBytes((bytes * 3) / 4).toString('base64');
  for (let made = 0; made < calls; made++) yield { type: 'tool-call', toolName: 'echo', input: { text } };
}

export const sizes = () =>
  onFreshRedis(async ({ keeper }) => {
    const bench = { model, tools: { echo }, maxSteps: 100 };
    await keeper.startWorker({ agents: { bench, brief: { ...bench, historyTurns: 10 } } });
    const turnMs = (context, conversationId = randomUUID(), agent = 'bench') =>
      timed(async () => {
        const { status } = await keeper.wait(
          await keeper.submit({ agent, conversationId, input: text200(), context }),
        );
        if (status !== 'committed') throw new Error(`A turn was ${status}`);
      });

    const rows = [];
    let earlier = 0;
    for (const turns of [100, 1000]) {
      console.error(`Growing a conversation to ${turns} turns`);
      for (; earlier < turns; earlier++) await turnMs({}, 'long');
      rows.push(await sampled(`a turn after ${turns} others`, 10, () => turnMs({}, 'long')));
      rows.push(await sampled(`the same with historyTurns: 10`, 10, () => turnMs({}, 'long', 'brief')));
      earlier += 20;
    }
    for (const steps of [5, 50])
      rows.push(await sampled(`a turn of ${steps} steps`, 10, () => turnMs({ steps })));
    for (const calls of [10, 100])
      rows.push(await sampled(`a step of ${calls} calls`, 10, () => turnMs({ steps: 1, calls })));
    for (const kb of [100, 1000]) {
      rows.push(
        await sampled(`a call with ${kb} KB in and out`, 10, () => turnMs({ steps: 1, bytes: kb * 1000 })),
      );
    }
    return rows;
  });
