import { randomUUID } from 'node:crypto';
import type { Agent } from '../domain/agent.ts';
import { within } from '../domain/time.ts';
import type { Engine } from '../engine/engine.ts';
import { startReconciler } from '../engine/reconciler.ts';
import { Consumer, type Processor } from '../queues/consumer.ts';
import { Slots } from '../queues/slots.ts';
import { HEARTBEAT_MS } from '../store/roster.ts';
import { Run, type RunSettings } from './run.ts';
import { serve } from './served-agent.ts';
import { closeOnSigterm } from './sigterm.ts';

export interface WorkerOptions {
  agents: Record<string, Agent>;
  /** Runs at once, across all its agents. Default 256. */
  concurrency?: number;
  /** Default true. If nothing else listens for SIGTERM, the process then ends as it would have. */
  closeOnSigterm?: boolean;
}

export interface Worker {
  /** Stops taking work, lets calls in flight store their receipts, and hands model steps over. */
  close(this: void): Promise<void>;
}

/** How long a closing worker still holds a receipt for a Redis that is down. */
const LAST_RECEIPTS_MS = 30_000;

export async function startWorker(engine: Engine, options: WorkerOptions): Promise<Worker> {
  const served = Object.entries(options.agents).map(([name, agent]) => [name, serve(name, agent)] as const);
  const stop = new AbortController();
  let closingSince = Infinity;
  const holdsReceipts = () => performance.now() - closingSince < LAST_RECEIPTS_MS;

  const slots = new Slots(options.concurrency ?? 256);
  const consumers = served.map(
    ([name, agent]) =>
      new Consumer(name, engine.services.jobs, slots, processor({ engine, agent, holdsReceipts })),
  );
  const agentNames = Object.keys(options.agents);
  startReconciler(engine, agentNames, stop.signal);

  const { roster, connection } = engine.services.store;
  const workerId = randomUUID();
  const posts = agentNames.map((name) => ({ role: 'worker', name, id: workerId }) as const);
  const beat = () => roster.beat(posts).catch(() => {});
  const heartbeat = setInterval(() => void beat(), HEARTBEAT_MS);

  let closed: Promise<void> | undefined;
  const close = () => (closed ??= shutDown());
  const forgetSigterm = options.closeOnSigterm === false ? undefined : closeOnSigterm(close);

  async function shutDown(): Promise<void> {
    closingSince = performance.now();
    stop.abort();
    clearInterval(heartbeat);
    // With Redis down, the roster forgets this worker by itself.
    const left = within(
      HEARTBEAT_MS / 2,
      roster.leave(posts).catch(() => {}),
    );
    await Promise.all([left, ...consumers.map((consumer) => consumer.close())]);
    forgetSigterm?.();
  }

  try {
    await connection.request(() => Promise.all(consumers.map((each) => each.ready())));
    await beat();
  } catch (error) {
    await close();
    throw error;
  }
  return { close };
}

function processor(settings: RunSettings): Processor {
  const { engine } = settings;
  return {
    start: (run, jobId) => new Run(run, jobId, settings),
    async lose({ conversationId, turnId, runId }, jobId) {
      // If this fails, the reconciler finds the job gone and says the same. The job's other runs go on.
      const lost = await engine
        .apply(conversationId, { type: 'lose', turnId, runId, jobId })
        .catch(() => undefined);
      if (lost?.entries.length)
        engine.services.logger.warn({ conversationId, turnId }, 'A turn lost its worker');
    },
  };
}
