// A long queue: how fast it drains, and what it does to the turns beside it.
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { ModelError } from '../dist/index.js';
import { nextFact } from '../test/support/signals.js';
import { text200 } from './approval-turn.js';
import { elsewhere } from './elsewhere.js';
import { inBulk, onFreshRedis, quantile, timed } from './stage.js';

const QUOTA_PER_SECOND = 1000;

export async function batchWorker(keeper, { hasQuota }) {
  const write = {
    description: 'Has an effect',
    input: z.object({}),
    approval: { expiresInMs: 500 },
    run() {},
  };
  let [second, used, refused] = [0, 0, 0];
  async function* model() {
    const now = Date.now();
    if (Math.floor(now / 1000) > second) [second, used] = [Math.floor(now / 1000), 0];
    if (hasQuota && ++used > QUOTA_PER_SECOND) {
      refused++;
      throw new ModelError('429', { retryAfterMs: 1000 - (now % 1000) });
    }
    yield { type: 'text', text: text200() };
  }
  async function* asking({ step }) {
    if (step === 0) yield { type: 'tool-call', toolName: 'write', input: {} };
  }
  await keeper.startWorker({ agents: { batch: { model }, asking: { model: asking, tools: { write } } } });
  return { refused: () => refused };
}

/** Queues turns with no worker up, and then drains them while `probe` is sampled. */
const drain = (what, count, { priority, hasQuota }, probe) =>
  onFreshRedis(async ({ keeper, url }) => {
    await inBulk('Queueing turns', 0, count, (n) =>
      keeper.submit({ agent: 'batch', conversationId: `c${n}`, input: text200(), priority }),
    );
    const worker = await elsewhere(import.meta.url, batchWorker, { address: { url }, hasQuota });
    const batch = async () => (await keeper.stats()).agents.find(({ agent }) => agent === 'batch');
    const probeMs = [];
    const ms = await timed(async () => {
      for (let left = count; left > 0; await setTimeout(200)) {
        if (left > count / 20) probeMs.push(await probe(keeper, `probe-${probeMs.length}`));
        const { turns } = await batch();
        left = turns.submitted - turns.committed - turns.failed;
      }
    });
    const row = {
      what,
      turns: count,
      turnsPerSecond: (1000 * count) / ms,
      failed: (await batch()).turns.failed,
      refusedSteps: await worker.ask('refused'),
    };
    await worker.stop();
    return {
      ...row,
      probes: probeMs.length,
      probeP50Ms: quantile(probeMs, 0.5),
      probeMaxMs: quantile(probeMs, 1),
    };
  });

async function expiryLateness(keeper, conversationId) {
  const turn = await keeper.submit({ agent: 'asking', conversationId, input: 'Hi' });
  const { deadlineMs } = await nextFact(keeper, turn, 'call.requested');
  return Date.parse((await nextFact(keeper, turn, 'call.expired')).at) - deadlineMs;
}

const interactiveTurn = (keeper, conversationId) =>
  timed(async () => keeper.wait(await keeper.submit({ agent: 'batch', conversationId, input: 'Hi' })));

export const backlog = async ({ conversations }) => {
  const count = conversations.at(-1);
  return [
    await drain("a backlog; probe: an expiry's lateness", count, {}, expiryLateness),
    await drain(
      `low priority, 429 past ${QUOTA_PER_SECOND}/s; probe: a normal turn`,
      count / 2,
      { priority: 'low', hasQuota: true },
      interactiveTurn,
    ),
  ];
};
