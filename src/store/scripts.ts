import { Packr } from 'msgpackr';
import { batched } from '../domain/batch.ts';
import type { Clock } from './clock.ts';
import type { Connection } from './connection.ts';
import type { DurabilityCheck } from './durability.ts';
import type { Keys } from './keys.ts';
import { lua } from './lua.ts';
import type { Replication } from './replication.ts';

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

/** The methods that defineCommand adds to a client. */
type WithScripts = Record<ScriptName, (args: Arg[]) => Promise<Reply>>;

const COMMITS: ReadonlySet<ScriptName> = new Set(['commit', 'commitNewWork']);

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
  readonly #replication: Replication;
  readonly #check: DurabilityCheck;
  readonly #batches = {} as Record<ScriptName, (group: string, request: ScriptRequest) => Promise<unknown>>;

  constructor(
    connection: Connection,
    keys: Keys,
    clock: Clock,
    check: DurabilityCheck,
    replication: Replication,
  ) {
    this.#replication = replication;
    this.#connection = connection;
    this.#keys = keys;
    this.#clock = clock;
    this.#check = check;
    for (const name of Object.keys(lua) as ScriptName[]) {
      connection.redis.defineCommand(name, { lua: lua[name] });
      this.#batches[name] = batched((requests) => this.#send(name, requests), BATCH);
    }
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
      this.#clock.aheadMs(),
    ];
    const isCommit = COMMITS.has(name);
    const isConfirmed = this.#replication.isOn && (isCommit || name === 'load');
    return this.#connection.request(async (redis) => {
      if (isCommit && this.#check.isDue) await this.#check.run();
      const sentAt = performance.now();
      // By its text: after NOSCRIPT, ioredis would send a script again behind the WAIT that was to cover it.
      const [nowMs, ...results] = await (isConfirmed
        ? this.#replication.confirm(
            requests[0]?.partition ?? 0,
            (each) => each.call('eval', lua[name], ...args) as Promise<Reply>,
          )
        : (redis as unknown as WithScripts)[name](args));
      this.#clock.correct(nowMs, sentAt);
      return results;
    });
  }
}
