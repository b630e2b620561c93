import { loggable } from '../domain/log.ts';
import type { TurnRef } from '../domain/refs.ts';
import { pause } from '../domain/time.ts';
import { owedRunOf } from './change.ts';
import type { Engine } from './engine.ts';

const EVERY_MS = 1000;
/** How long a run may go without word before its job is looked for. */
const GRACE_MS = 3000;
const CLAIMS_PER_PARTITION = 32;

/**
 * Makes the gap between a commit and its job harmless, and the loss of any BullMQ key too. Every turn that
 * has or is owed a run stands in a due set. Any number of reconcilers may run.
 */
export async function reconcile(engine: Engine, agents: string[], stop: AbortSignal): Promise<void> {
  const { logger } = engine.services;
  while (!stop.aborted) {
    const claimed = await Promise.all(
      agents.map((agent) =>
        sweep(engine, agent).catch((error: unknown) => {
          logger.debug({ agent, error: loggable(error) }, 'The reconciler could not sweep');
          return 0;
        }),
      ),
    );
    if (Math.max(...claimed) < CLAIMS_PER_PARTITION) await pause(EVERY_MS, stop);
  }
}

async function sweep(engine: Engine, agent: string): Promise<number> {
  const { store, jobs, logger } = engine.services;
  // A run owed after the queue's next job may just be waiting in line, so a backlog is never reread.
  const reached = Math.min(store.clock.now(), (await jobs.nextOwedAt(agent)) ?? Infinity);
  const overdue = await store.indexes.claimOverdue(agent, reached - GRACE_MS, CLAIMS_PER_PARTITION);
  await Promise.all(
    overdue.map((turn) =>
      repair(engine, turn).catch((error: unknown) => {
        logger.error({ ...turn, error: loggable(error) }, 'The reconciler could not move a turn');
      }),
    ),
  );
  return overdue.length;
}

async function repair(engine: Engine, { conversationId, turnId }: TurnRef): Promise<void> {
  const { store, jobs, logger } = engine.services;
  const { turns } = await store.records.read(conversationId, { turnIds: [turnId], callIds: [] });
  const turn = turns.get(turnId);
  if (!turn) return;
  // A second job for a run is harmless: only one can take it.
  const owed = owedRunOf(conversationId, turnId, turn);
  if (owed) return jobs.offer(owed);

  const { agent, run } = turn.context;
  if (!run?.holder || (await jobs.exists(agent, run.holder.jobId))) return;
  const lose = { type: 'lose', turnId, runId: run.id, jobId: run.holder.jobId } as const;
  const { entries } = await engine.apply(conversationId, lose);
  if (entries.length > 0) logger.warn({ conversationId, turnId }, 'A running turn had lost its job');
}
