import { destination, pino } from 'pino';
import { audit } from '../audit/audit.ts';
import { keeperClosed } from '../domain/errors.ts';
import { parse } from '../domain/options.ts';
import { Engine } from '../engine/engine.ts';
import { Jobs } from '../queues/jobs.ts';
import { openStore } from '../store/store.ts';
import { startWorker, type Worker } from '../worker/worker.ts';
import { keeperOptionsSchema, schemasFor } from './arguments.ts';
import { answer, approve, decide, deny, resolve, revoke, revokeGrant } from './calls.ts';
import type { Core } from './core.ts';
import { wait, watch, watchInbox } from './follow.ts';
import { inbox, listConversations, listTurns } from './lists.ts';
import { getCall, getConversation, getTurn, history } from './reads.ts';
import { cancel, retry, submit } from './turns.ts';
import type { Keeper, KeeperOptions } from './types.ts';

/** Connects to Redis, and checks that it can keep what it is given. */
export async function createKeeper(options?: KeeperOptions): Promise<Keeper> {
  const {
    redis = process.env.REDIS_URL || 'redis://127.0.0.1:6379',
    logger = pino({ name: 'turnkeeper', level: 'warn' }, destination(process.stderr.fd)),
    namespace,
    durability,
    limits,
    clockAheadMs,
  } = parse(keeperOptionsSchema, options, 'options');

  const store = await openStore({ redis, namespace, durability, logger, clockAheadMs });
  const { queueConnection, keys, clock } = store;
  const jobs = new Jobs({
    connection: queueConnection.redis,
    prefix: keys.queuePrefix,
    logger,
    now: () => clock.now(),
  });
  const engine = new Engine({ store, jobs, limits, logger });
  const core: Core = { engine, store, schemas: schemasFor(limits) };

  const workers = new Set<Worker>();
  const underWay = new Set<Promise<unknown>>();
  let closed: Promise<void> | undefined;

  const read =
    <Args extends unknown[], Result>(method: (core: Core, ...args: Args) => Result) =>
    (...args: Args) =>
      method(core, ...args);

  /** `close` lets a write that has begun finish. */
  const write =
    <Args extends unknown[], Result>(method: (core: Core, ...args: Args) => Promise<Result>) =>
    (...args: Args) => {
      const writing = method(core, ...args);
      const forget = () => underWay.delete(writing);
      underWay.add(writing);
      writing.then(forget, forget);
      return writing;
    };

  async function close(): Promise<void> {
    await Promise.all([...workers].map((worker) => worker.close()));
    await Promise.allSettled(underWay);
    await jobs.close();
    store.close();
  }

  return {
    limits,
    submit: write(submit),
    cancel: write(cancel),
    retry: write(retry),
    approve: write(approve),
    deny: write(deny),
    decide: write(decide),
    revoke: write(revoke),
    revokeGrant: write(revokeGrant),
    answer: write(answer),
    resolve: write(resolve),
    wait: read(wait),
    watch: read(watch),
    watchInbox: read(watchInbox),
    getTurn: read(getTurn),
    getCall: read(getCall),
    getConversation: read(getConversation),
    history: read(history),
    inbox: read(inbox),
    listTurns: read(listTurns),
    listConversations: read(listConversations),
    audit: async (scope) => audit(store, parse(core.schemas.audit, scope, 'options').conversationId),
    async startWorker(workerOptions) {
      parse(core.schemas.worker, workerOptions, 'options');
      await store.checkDurability();
      const worker = await startWorker(engine, workerOptions);
      if (closed) throw await worker.close().then(keeperClosed);
      workers.add(worker);
      return { close: () => worker.close().finally(() => workers.delete(worker)) };
    },
    queues: async () =>
      [...new Set((await store.roster.present()).map(({ name }) => name))].map((name) => jobs.queue(name)),
    checkDurability: () => store.checkDurability(),
    async close(how) {
      if (parse(core.schemas.close, how, 'options').force) store.close();
      await (closed ??= close());
    },
  };
}
