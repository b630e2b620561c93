import { loggable } from '../domain/log.ts';
import type { TurnRef } from '../domain/refs.ts';
import { pause } from '../domain/time.ts';
import { schedule } from '../store/schedules.ts';
import { owedRunOf } from './change.ts';
import type { Engine } from './engine.ts';

const DEADLINES_EVERY_MS = 200;
const JOBS_EVERY_MS = 1000;
/** How long a run may go without word before its job is looked for. */
const GRACE_MS = 3000;
const CLAIMS_PER_PARTITION = 32;

/**
 * Applies deadlines, and makes the gap between a commit and its job harmless, the loss of any BullMQ key too.
 * Deadlines have a loop of their own, so that no backlog delays them. Any number of reconcilers may run.
 */
export function startReconciler(engine: Engine, agents: string[], stop: AbortSignal): void {
  const { store, jobs, logger } = engine.services;
  const limit = CLAIMS_PER_PARTITION;

  async function keepSweeping(
    everyMs: number,
    claim: () => Promise<TurnRef[]>,
    mend: (turn: TurnRef) => Promise<unknown>,
  ) {
    const complain = (turn: TurnRef, error: unknown) => {
      if (!stop.aborted)
        logger.error({ ...turn, error: loggable(error) }, 'The reconciler could not move a turn');
    };
    while (!stop.aborted) {
      // The connection has already said that Redis is failing.
      const overdue = await claim().catch(() => []);
      await Promise.all(overdue.map((turn) => mend(turn).catch((error: unknown) => complain(turn, error))));
      if (overdue.length < limit) await pause(everyMs, stop);
    }
  }

  void keepSweeping(
    DEADLINES_EVERY_MS,
    () =>
      store.schedules.claimOverdue(schedule.deadlines, {
        until: store.clock.now(),
        limit,
        leaseMs: GRACE_MS,
      }),
    ({ conversationId, turnId }) => engine.apply(conversationId, { type: 'tick', turnId }),
  );

  for (const agent of agents) {
    const claim = async () => {
      // A run owed after the queue's next job may just be waiting in line, so a backlog is never reread.
      const reached = Math.min(store.clock.now(), (await jobs.nextOwedAt(agent)) ?? Infinity);
      return store.schedules.claimOverdue(schedule.due(agent), {
        until: reached - GRACE_MS,
        limit,
        leaseMs: 0,
      });
    };
    void keepSweeping(JOBS_EVERY_MS, claim, (turn) => restoreJob(engine, turn));
  }
}

async function restoreJob(engine: Engine, { conversationId, turnId }: TurnRef): Promise<void> {
  const { store, jobs, logger } = engine.services;
  const { turns } = await store.records.read(conversationId, { turnIds: [turnId], callIds: [] });
  const turn = turns.get(turnId);
  if (!turn) return;
  const owed = owedRunOf(conversationId, turnId, turn);
  if (owed) return jobs.restore(owed);

  const { agent, run } = turn.context;
  if (!run?.holder || (await jobs.isAlive(agent, run.holder.jobId))) return;
  const lose = { type: 'lose', turnId, runId: run.id, jobId: run.holder.jobId } as const;
  const { entries } = await engine.apply(conversationId, lose);
  if (entries.length > 0) logger.warn({ conversationId, turnId }, 'A running turn had lost its job');
}
