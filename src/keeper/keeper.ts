import { destination, pino } from 'pino';
import { audit } from '../audit/audit.ts';
import { keeperClosed } from '../domain/errors.ts';
import { parse } from '../domain/options.ts';
import { Engine } from '../engine/engine.ts';
import { Jobs } from '../queues/jobs.ts';
import { openStore } from '../store/store.ts';
import { startWorker, type Worker } from '../worker/worker.ts';
import { keeperOptionsSchema, schemasFor } from './arguments.ts';
import type { Core } from './core.ts';
import { decide, decideOne, resolve } from './decisions.ts';
import { wait, watch } from './follow.ts';
import { getTurn, history, inbox } from './reads.ts';
import { submit } from './submit.ts';
import type { Keeper, KeeperOptions } from './types.ts';

/** Connects to Redis, and checks that it can keep what it is given. */
export async function createKeeper(options?: KeeperOptions): Promise<Keeper> {
  const {
    redis = process.env.REDIS_URL || 'redis://127.0.0.1:6379',
    logger = pino({ name: 'turnkeeper', level: 'warn' }, destination(process.stderr.fd)),
    namespace,
    durability,
    limits,
  } = parse(keeperOptionsSchema, options, 'options');

  const store = await openStore({ redis, namespace, durability, logger });
  const { connection, keys, clock } = store;
  const jobs = new Jobs({
    connection: connection.redis,
    prefix: keys.queuePrefix,
    logger,
    now: () => clock.now(),
  });
  const engine = new Engine({ store, jobs, limits, logger });
  const core: Core = { engine, store, schemas: schemasFor(limits) };

  const workers = new Set<Worker>();
  const underWay = new Set<Promise<unknown>>();
  let closed: Promise<void> | undefined;

  /** `close` lets a write that has begun finish. */
  function finishing<Result>(write: Promise<Result>): Promise<Result> {
    const forget = () => underWay.delete(write);
    underWay.add(write);
    write.then(forget, forget);
    return write;
  }

  async function close(): Promise<void> {
    await Promise.all([...workers].map((worker) => worker.close()));
    await Promise.allSettled(underWay);
    await jobs.close();
    store.close();
  }

  return {
    submit: (turn) => finishing(submit(core, turn)),
    approve: (call, decision) => finishing(decideOne(core, true, call, decision)),
    deny: (call, decision) => finishing(decideOne(core, false, call, decision)),
    decide: (turn, decisions, decider) => finishing(decide(core, turn, decisions, decider)),
    resolve: (call, resolution) => finishing(resolve(core, call, resolution)),
    wait: (turn, until) => wait(core, turn, until),
    watch: (conversationId, from) => watch(core, conversationId, from),
    getTurn: (turn) => getTurn(core, turn),
    history: (conversationId, last) => history(core, conversationId, last),
    inbox: (filter) => inbox(core, filter),
    audit: async (scope) => audit(store, parse(core.schemas.audit, scope, 'options').conversationId),
    async startWorker(workerOptions) {
      parse(core.schemas.worker, workerOptions, 'options');
      await store.checkDurability();
      const worker = await startWorker(engine, workerOptions);
      if (closed) throw await worker.close().then(keeperClosed);
      workers.add(worker);
      return { close: () => worker.close().finally(() => workers.delete(worker)) };
    },
    close: () => (closed ??= close()),
  };
}
