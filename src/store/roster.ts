import type { Clock } from './clock.ts';
import type { Connection } from './connection.ts';
import type { Keys } from './keys.ts';

export const HEARTBEAT_MS = 2000;
const PRESENT_FOR_MS = 3 * HEARTBEAT_MS;

/** Which agents have a worker. It only explains why a turn waits, and nothing is decided by it. */
export class Roster {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #clock: Clock;
  readonly #seenAt = new Map<string, number>();

  constructor(connection: Connection, keys: Keys, clock: Clock) {
    this.#connection = connection;
    this.#keys = keys;
    this.#clock = clock;
  }

  async beat(agent: string, workerId: string): Promise<void> {
    const [key, now] = [this.#keys.workers(agent), this.#clock.now()];
    await this.#connection.request((redis) =>
      Promise.all([
        redis.zadd(key, now + PRESENT_FOR_MS, workerId),
        redis.zremrangebyscore(key, '-inf', now),
        redis.pexpire(key, PRESENT_FOR_MS),
      ]),
    );
  }

  async leave(agent: string, workerId: string): Promise<void> {
    this.#seenAt.delete(agent);
    await this.#connection.request((redis) => redis.zrem(this.#keys.workers(agent), workerId));
  }

  /** A yes holds for a moment, so that a stream of submits does not ask each time. */
  async isServed(agent: string): Promise<boolean> {
    const now = this.#clock.now();
    if (now - (this.#seenAt.get(agent) ?? -Infinity) < HEARTBEAT_MS / 4) return true;
    const workers = await this.#connection.request((redis) =>
      redis.zcount(this.#keys.workers(agent), now, '+inf'),
    );
    if (workers > 0) this.#seenAt.set(agent, now);
    else this.#seenAt.delete(agent);
    return workers > 0;
  }
}
