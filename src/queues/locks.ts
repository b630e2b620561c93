import type { Job, Worker } from 'bullmq';
import { pause } from '../domain/time.ts';

// The lock only detects death. A killed worker's job is back within LOCK + 2 × STALL_CHECK, and a worker
// may block its event loop for LOCK − RENEW before it is taken for dead.
const LOCK_MS = 3500;
const RENEW_EVERY_MS = 500;
const STALL_CHECK_MS = 250;
/** Time for every worker to reconnect and renew. */
const GRACE_AFTER_OUTAGE_MS = 2000;

export const lockOptions = {
  lockDuration: LOCK_MS,
  stalledInterval: STALL_CHECK_MS,
  // The turn machine bounds lost runs. BullMQ's giving up would only delay it.
  maxStalledCount: Number.MAX_SAFE_INTEGER,
  // BullMQ's own checker takes an outage of Redis for the death of every worker.
  skipStalledCheck: true,
};

export interface LockHolder {
  jobs(): Job[];
  onLost(job: Job): void;
  onError(this: void, error: unknown): void;
}

/** Renews this worker's locks, and puts dead workers' jobs back in the queue, until `stop`. */
export function keepLocks(worker: Worker, holder: LockHolder, stop: AbortSignal): void {
  async function every(ms: number, work: () => Promise<void>): Promise<void> {
    while (!stop.aborted) await Promise.all([work().catch(holder.onError), pause(ms, stop)]);
  }

  void every(RENEW_EVERY_MS, async () => {
    const jobs = holder.jobs();
    if (jobs.length === 0) return;
    const [ids, tokens] = [jobs.map(({ id = '' }) => id), jobs.map(({ token = '' }) => token)];
    const expired = new Set<string>(await worker.extendJobLocks(ids, tokens, LOCK_MS));
    for (const job of jobs.filter(({ id = '' }) => expired.has(id))) {
      if (!(await relock(worker, job))) holder.onLost(job);
    }
  });

  let answeredAt = performance.now();
  let trustedFrom = 0;
  void every(STALL_CHECK_MS, async () => {
    // Locks run out during an outage too, so a cheap question first shows whether there has been one.
    await worker.getBackend().hasQueueMetaField('paused');
    const now = performance.now();
    if (now - answeredAt > LOCK_MS / 2) trustedFrom = now + GRACE_AFTER_OUTAGE_MS;
    answeredAt = now;
    if (now >= trustedFrom) await worker.getBackend().moveStalledJobsToWait();
  });
}

/** Takes back a lock that ran out before anyone noticed. BullMQ has no call for this. */
async function relock(worker: Worker, job: Job): Promise<boolean> {
  if (!(await job.isActive())) return false;
  // BullMQ's wrapper passes these arguments on, and its type has no NX.
  const redis = (await worker.getBackend().client) as unknown as {
    set(key: string, value: string, ...options: (string | number)[]): Promise<string | null>;
  };
  return (
    (await redis.set(`${worker.toKey(job.id ?? '')}:lock`, job.token ?? '', 'PX', LOCK_MS, 'NX')) === 'OK'
  );
}
