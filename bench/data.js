// Export, import, audit and prune at two sizes, and retention under steady load.
import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { approvalWorker, text200 } from './approval-turn.js';
import { elsewhere } from './elsewhere.js';
import { inBulk, onFreshRedis, timed, usageOf } from './stage.js';

async function approvedTurn(keeper) {
  const parked = await keeper.wait(
    await keeper.submit({ agent: 'bench', conversationId: randomUUID(), input: text200() }),
  );
  await keeper.approve(parked.calls[0], { by: 'approver' });
  await keeper.wait(parked, { until: 'ended' });
}

/** Each in a fresh process, so that the peak of its memory is its own. */
export async function operator(keeper, { what, file, count }) {
  const operations = {
    export: () => pipeline(keeper.exportLines(), createWriteStream(file)).then(() => count),
    audit: async () => (await keeper.audit()).turns,
    prune: async () => (await keeper.prune({ idleMs: 0 })).conversations,
    import: async () => (await keeper.importLines(createReadStream(file))).imported,
  };
  const ms = await timed(async () => {
    if ((await operations[what]()) !== count) throw new Error(`${what} missed some conversations`);
  });
  return {
    row: () => ({
      what,
      conversations: count,
      seconds: ms / 1000,
      peakRssMb: process.resourceUsage().maxRSS / 1000,
    }),
  };
}

export const data = ({ conversations: sizes }) =>
  onFreshRedis(async ({ keeper, url }) => {
    const folder = await mkdtemp(join(tmpdir(), 'turnkeeper-bench-'));
    const { effects } = await approvalWorker(keeper);
    const rows = [];
    try {
      for (const [at, count] of sizes.entries()) {
        await inBulk('Making conversations', sizes[at - 1] ?? 0, count, () =>
          approvedTurn(keeper).then(effects),
        );
        for (const what of ['export', 'audit', 'prune', 'import']) {
          console.error(`${what} of ${count}`);
          const process = await elsewhere(import.meta.url, operator, {
            address: { url },
            flags: [],
            what,
            count,
            file: join(folder, 'all.jsonl'),
          });
          rows.push(await process.ask('row'));
          await process.stop();
        }
      }
      return rows;
    } finally {
      await rm(folder, { recursive: true });
    }
  });

const TURNS_PER_SECOND = 500;

export const retention = ({ seconds }) =>
  onFreshRedis(
    async ({ keeper, redis }) => {
      await approvalWorker(keeper);
      const rows = [];
      const from = performance.now();
      for (let turns = 0; rows.length < 6;) {
        await Promise.all(Array.from({ length: TURNS_PER_SECOND / 10 }, () => approvedTurn(keeper)));
        turns += TURNS_PER_SECOND / 10;
        await setTimeout(Math.max(from + (1000 * turns) / TURNS_PER_SECOND - performance.now(), 0));
        if (performance.now() - from < (rows.length + 1) * seconds * 1000) continue;
        rows.push({
          turnsSoFar: turns,
          conversations: (await keeper.stats()).conversations,
          redisMb: (await usageOf(redis)).bytes / 1e6,
        });
        console.error(`With idleMs 3000: ${rows.at(-1).conversations} of ${turns} conversations are left`);
      }
      return rows;
    },
    { retention: { idleMs: 3000, async archive() {} } },
  );
