// How long it takes until something that happened in one process is acted on in another.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { nextFact } from '../test/support/signals.js';
import { elsewhere } from './elsewhere.js';
import { onFreshRedis, sampled, timed } from './stage.js';

/** Tells its parent when a hanging step starts, and when that step is aborted. */
export async function tellingWorker(keeper) {
  async function* model({ messages, step, signal }) {
    const { text } = messages[0].parts[0];
    if (text === 'ask' && step === 0) yield { type: 'tool-call', toolName: 'write', input: {} };
    if (text !== 'hang') return;
    process.send('streaming');
    await once(signal, 'abort');
    process.send('aborted');
  }
  const write = {
    description: 'Has an effect',
    input: z.object({}),
    approval: { expiresInMs: 100 },
    run() {},
  };
  await keeper.startWorker({ agents: { bench: { model, tools: { write } } } });
}

export const reactions = () =>
  onFreshRedis(async ({ keeper, redis, url }) => {
    const workers = new Set();
    const submit = (input) => keeper.submit({ agent: 'bench', conversationId: randomUUID(), input });

    async function startWorker() {
      const { child } = await elsewhere(import.meta.url, tellingWorker, { address: { url } });
      workers.add(child);
      return child;
    }

    async function stopWorkers() {
      await Promise.all([...workers].map((worker) => worker.kill('SIGKILL') && once(worker, 'exit')));
      workers.clear();
    }

    try {
      const killed = await sampled(
        'SIGKILL to the step running again, with another worker up',
        5,
        async () => {
          const first = await startWorker();
          const [turn] = await Promise.all([submit('hang'), once(first, 'message')]);
          const second = await startWorker();
          // A worker that has only just started gives the others time to connect.
          await setTimeout(2000);
          const ms = await timed(() => first.kill('SIGKILL') && once(second, 'message'));
          await keeper.wait(await keeper.cancel(turn));
          await stopWorkers();
          return ms;
        },
      );

      const lost = await sampled('submit to the step running, with its job lost', 5, async () => {
        const ms = await timed(async () => {
          const turn = await submit('answer');
          await redis.del(await redis.keys('turnkeeper:bull:*'));
          await Promise.all([startWorker(), nextFact(keeper, turn, 'step.started')]);
        });
        await stopWorkers();
        return ms;
      });

      const worker = await startWorker();
      const cancelled = await sampled("cancel to the model's signal", 200, async () => {
        const [turn] = await Promise.all([submit('hang'), once(worker, 'message')]);
        return timed(() => Promise.all([once(worker, 'message'), keeper.cancel(turn)]));
      });

      const expired = await sampled('a deadline to its stored expiry', 20, async () => {
        // Out of step with the reconciler's beat.
        await setTimeout(Math.random() * 250);
        const turn = await submit('ask');
        const { deadlineMs } = await nextFact(keeper, turn, 'call.requested');
        return Date.parse((await nextFact(keeper, turn, 'call.expired')).at) - deadlineMs;
      });
      return [killed, lost, cancelled, expired];
    } finally {
      await stopWorkers();
    }
  });
