import { Packr } from 'msgpackr';
import { batched } from '../domain/batch.ts';
import { KeeperError } from '../domain/errors.ts';
import type { Clock } from './clock.ts';
import type { Connection, RedisClient } from './connection.ts';
import type { DurabilityCheck } from './durability.ts';
import type { Keys } from './keys.ts';
import { lua } from './lua.ts';

type ScriptName = keyof typeof lua;
type Arg = string | number | Buffer;
type Reply = [nowMs: number, ...results: unknown[]];
type Packed = string | number | Packed[];

export interface ScriptRequest {
  partition: number;
  keys: string[];
  /** Those of the script's `serve`. */
  args: Packed[];
}

/** The methods that defineCommand adds to a client and its pipelines. */
type WithScripts<Result> = Record<ScriptName, (args: Arg[]) => Result>;

const DURABLE: ReadonlySet<ScriptName> = new Set(['commit', 'commitNewWork']);
const REPLICA_WAIT_MS = 2000;

const packr = new Packr({ useRecords: false });

function charsIn(value: Packed): number {
  if (typeof value !== 'object') return typeof value === 'string' ? value.length : 0;
  return value.reduce<number>((chars, each) => chars + charsIn(each), 0);
}

// Redis serves nobody else during a script, so a batch is kept short.
const BATCH = {
  maxItems: 128,
  maxWeight: 4 * 1024 * 1024,
  weigh: ({ args }: ScriptRequest) => charsIn(args),
};

/** Runs the Lua. The requests of one tick share a script call, one per partition on Cluster. */
export class Scripts {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #clock: Clock;
  readonly #check: DurabilityCheck;
  readonly #batches = {} as Record<ScriptName, (group: string, request: ScriptRequest) => Promise<unknown>>;

  constructor(connection: Connection, keys: Keys, clock: Clock, check: DurabilityCheck) {
    this.#connection = connection;
    this.#keys = keys;
    this.#clock = clock;
    this.#check = check;
    for (const name of Object.keys(lua) as ScriptName[]) {
      connection.redis.defineCommand(name, { lua: lua[name] });
      this.#batches[name] = batched((requests) => this.#send(name, requests), BATCH);
    }
  }

  get waitsForReplicas(): boolean {
    return typeof this.#check.durability === 'object';
  }

  run<Result>(name: ScriptName, request: ScriptRequest): Promise<Result> {
    const group = this.#connection.redis.isCluster ? String(request.partition) : '';
    return this.#batches[name](group, request) as Promise<Result>;
  }

  #send(name: ScriptName, requests: ScriptRequest[]): Promise<unknown[]> {
    const keys = ([] as Arg[]).concat(...requests.map((request) => request.keys));
    const args = [
      keys.length,
      ...keys,
      this.#keys.wakeups,
      packr.pack(requests.map((request) => request.args)),
    ];
    return this.#connection.request(async (redis) => {
      const isDurable = DURABLE.has(name);
      if (isDurable && this.#check.isDue) await this.#check.run();
      const { durability } = this.#check;
      const sentAt = performance.now();
      const [nowMs, ...results] = await (isDurable && typeof durability === 'object'
        ? replicated(redis, name, args, durability.replicas)
        : (redis as unknown as WithScripts<Promise<Reply>>)[name](args));
      this.#clock.correct(nowMs, sentAt);
      return results;
    });
  }
}

/** WAIT speaks only for writes on its own unbroken connection. One pipeline gives that, or fails whole. */
async function replicated(
  redis: RedisClient,
  name: ScriptName,
  args: Arg[],
  replicas: number,
): Promise<Reply> {
  const pipeline = redis.pipeline();
  (pipeline as unknown as WithScripts<unknown>)[name](args);
  const replies = (await pipeline.wait(replicas, REPLICA_WAIT_MS).exec()) ?? [];
  const [reply, reached] = replies.map(([error, value]) => {
    if (error) throw error;
    return value;
  });
  if ((reached as number) >= replicas) return reply as Reply;
  throw new KeeperError(
    'unavailable',
    `A write reached ${reached as number} of ${replicas} replicas. Check them. It may have landed, and repeating it is safe.`,
  );
}
