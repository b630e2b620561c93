import { type ConnectionOptions, type JobsOptions, Queue } from 'bullmq';
import type { Logger } from 'pino';
import { batched } from '../domain/batch.ts';
import { loggable } from '../domain/log.ts';
import type { RunRef } from '../domain/refs.ts';
import { type JobData, jobDataSchema, jobIdOf, queueNameOf } from './job.ts';

export interface QueueSettings {
  connection: ConnectionOptions;
  prefix: string;
  logger: Logger;
  /** Redis's clock. */
  now(this: void): number;
}

export type AgentQueue = Queue<JobData>;

export interface OwedRun extends RunRef {
  agent: string;
  notBefore: number;
  suspect: boolean;
}

const RUNS_PER_JOB = 32;
/** Agent names come from callers, so the queues kept open are bounded. */
const OPEN_QUEUES = 256;

const refOf = ({ conversationId, turnId, runId }: RunRef): RunRef => ({ conversationId, turnId, runId });

/** Adds jobs and asks about them. */
export class Jobs {
  readonly settings: QueueSettings;
  readonly #queues = new Map<string, Queue<JobData>>();
  readonly #share = batched<RunRef, void>(
    async (runs, agent) => {
      await this.add(agent, { runs, owedAt: this.settings.now() });
      return [];
    },
    { maxItems: RUNS_PER_JOB },
  );

  constructor(settings: QueueSettings) {
    this.settings = settings;
  }

  offer(owed: OwedRun): Promise<void> {
    const isPlain = owed.notBefore <= this.settings.now() && !owed.suspect;
    return isPlain ? this.#share(owed.agent, refOf(owed)) : this.#addAlone(owed);
  }

  /** Makes sure that a run has a job. A second is harmless, since only one can take it. */
  async restore(owed: OwedRun): Promise<void> {
    if (!(await this.isAlive(owed.agent, jobIdOf([owed])))) await this.#addAlone(owed);
  }

  #addAlone(owed: OwedRun): Promise<void> {
    const { agent, notBefore, suspect } = owed;
    const delay = Math.max(notBefore - this.settings.now(), 0);
    return this.add(agent, { runs: [refOf(owed)], owedAt: notBefore, suspect }, { delay });
  }

  async add(agent: string, data: JobData, options?: Pick<JobsOptions, 'delay' | 'lifo'>): Promise<void> {
    // A finished job that was kept would swallow the next add of its id.
    const always = { jobId: jobIdOf(data.runs), removeOnComplete: true, removeOnFail: true };
    await this.queue(agent).add('run', data, { ...options, ...always });
  }

  /** A job that is in no list would never run, and would swallow the next add of its id. It is removed. */
  async isAlive(agent: string, jobId: string): Promise<boolean> {
    const job = await this.queue(agent).getJob(jobId);
    if (!job) return false;
    if (!['unknown', 'completed', 'failed'].includes(await job.getState())) return true;
    await this.queue(agent).remove(jobId);
    return false;
  }

  /** When the job that is next in line became due, if one is waiting. */
  async nextOwedAt(agent: string): Promise<number | undefined> {
    const [next] = await this.queue(agent).getJobs('wait', 0, 0, true);
    return jobDataSchema.safeParse(next?.data).data?.owedAt;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#queues.values()].map((queue) => queue.close()));
    this.#queues.clear();
  }

  queue(agent: string): Queue<JobData> {
    const open = this.#queues.get(agent);
    if (open) return open;
    for (const [name, oldest] of this.#queues) {
      if (this.#queues.size < OPEN_QUEUES) break;
      this.#queues.delete(name);
      // The connection is shared, so this only removes listeners.
      oldest.close().catch(() => {});
    }
    const { connection, prefix, logger } = this.settings;
    // Without the two skips, a queue opened while Redis is down would hang or stay broken.
    const options = { connection, prefix, skipVersionCheck: true, skipWaitingForReady: true };
    const queue = new Queue<JobData>(queueNameOf(agent), options);
    queue.on('error', (error) => logger.debug({ agent, error: loggable(error) }, 'Queue error'));
    this.#queues.set(agent, queue);
    return queue;
  }
}
