import type { Clock } from './clock.ts';
import type { Connection } from './connection.ts';
import { joinIds, type Keys, splitIds } from './keys.ts';

export const HEARTBEAT_MS = 2000;
const PRESENT_FOR_MS = 3 * HEARTBEAT_MS;

/** A worker at one of its agents, or a subscriber at its subscription. */
export interface Post {
  role: 'worker' | 'subscriber';
  name: string;
  id: string;
}

const memberOf = ({ role, name, id }: Post) => joinIds([role, name, id]);

/** Who is running. */
export class Roster {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #clock: Clock;
  #served = { at: -Infinity, agents: new Set<string>() };

  constructor(connection: Connection, keys: Keys, clock: Clock) {
    this.#connection = connection;
    this.#keys = keys;
    this.#clock = clock;
  }

  async beat(posts: Post[]): Promise<void> {
    const [key, now] = [this.#keys.roster, this.#clock.now()];
    await this.#connection.request((redis) =>
      Promise.all([
        redis.zadd(key, ...posts.flatMap((post) => [now + PRESENT_FOR_MS, memberOf(post)])),
        redis.zremrangebyscore(key, '-inf', now),
        redis.pexpire(key, PRESENT_FOR_MS),
      ]),
    );
  }

  async leave(posts: Post[]): Promise<void> {
    this.#served.at = -Infinity;
    await this.#connection.request((redis) => redis.zrem(this.#keys.roster, posts.map(memberOf)));
  }

  async present(): Promise<Post[]> {
    const members = await this.#connection.request((redis) =>
      redis.zrangebyscore(this.#keys.roster, this.#clock.now(), '+inf'),
    );
    return members
      .map(splitIds)
      .map(([role, name = '', id = '']) => ({ role: role as Post['role'], name, id }));
  }

  /** A yes holds for a moment, so that a stream of submits does not ask each time. */
  async isServed(agent: string): Promise<boolean> {
    const at = this.#clock.now();
    if (at - this.#served.at < HEARTBEAT_MS / 4 && this.#served.agents.has(agent)) return true;
    const workers = (await this.present()).filter(({ role }) => role === 'worker');
    this.#served = { at, agents: new Set(workers.map(({ name }) => name)) };
    return this.#served.agents.has(agent);
  }
}
