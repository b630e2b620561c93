// Pages, decisions and an idle worker while many calls wait.
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { text200 } from './approval-turn.js';
import { elsewhere } from './elsewhere.js';
import { inBulk, onFreshRedis, sampled, timed, usageOf } from './stage.js';

const TENANTS = 100;
const IDLE_MS = 10_000;

export async function parkingWorker(keeper) {
  const write = { description: 'Has an effect', input: z.object({ text: z.string() }), run() {} };
  async function* model({ conversationId, step }) {
    const toolName = conversationId.endsWith('777') ? 'rare' : 'common';
    if (step === 0) yield { type: 'tool-call', toolName, input: { text: text200() } };
  }
  const agent = { model, tools: { common: write, rare: write } };
  await keeper.startWorker({ agents: { a: agent, b: agent } });
}

export const lists = ({ waiting: sizes }) =>
  onFreshRedis(async ({ keeper, redis, url }) => {
    const worker = await elsewhere(import.meta.url, parkingWorker, { address: { url } });
    const rows = [];
    for (const [at, waiting] of sizes.entries()) {
      await inBulk('Parking turns', sizes[at - 1] ?? 0, waiting, async (n) => {
        const by = { id: `user-${n}`, tenant: `tenant-${n % TENANTS}` };
        await keeper.wait(
          await keeper.submit({ agent: n % 2 ? 'a' : 'b', conversationId: `c${n}`, input: text200(), by }),
        );
      });
      const workerHeapMb = await worker.ask('heapMb');
      // V8 gives memory back for a while after a burst, and Redis may be rewriting its AOF.
      await setTimeout(IDLE_MS);
      const cpuBefore = await worker.ask('cpuMs');
      await setTimeout(IDLE_MS);
      const idleCpuPercent = (100 * ((await worker.ask('cpuMs')) - cpuBefore)) / IDLE_MS;
      const bytesEach = (await usageOf(redis)).bytes / waiting;
      rows.push({ waiting, what: 'an idle worker of two agents', idleCpuPercent, workerHeapMb, bytesEach });
      for (const row of await timeCalls(keeper)) rows.push({ waiting, ...row });
    }
    await worker.stop();
    return rows;
  });

async function timeCalls(keeper) {
  /** Pages on through the list, and starts over at its end. */
  function paging(what, list, filter) {
    let cursor;
    return sampled(what, 200, () => timed(async () => ({ cursor } = await list({ ...filter, cursor }))));
  }
  const { items } = await keeper.inbox({ limit: 200 });
  return [
    await paging('inbox page of 50', keeper.inbox, {}),
    await paging('inbox page by tenant', keeper.inbox, { tenant: 'tenant-77' }),
    await paging('inbox page by tenant, agent and a rare tool', keeper.inbox, {
      tenant: 'tenant-77',
      agent: 'a',
      toolName: 'rare',
    }),
    await paging('listTurns page by status', keeper.listTurns, { status: ['requested', 'blocked'] }),
    await paging('listConversations page', keeper.listConversations, {}),
    await sampled('stats', 50, () => timed(keeper.stats)),
    await sampled('approve', items.length, (at) =>
      timed(() => keeper.approve(items[at], { by: 'approver' })),
    ),
  ];
}
