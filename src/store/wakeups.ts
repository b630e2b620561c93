import type { Connection } from './connection.ts';
import { escapeId } from './keys.ts';

/** Only a hint to read again. */
export type Wakeup =
  | 'facts'
  | 'text'
  | 'rest' // facts, by which a turn may have parked or ended
  | 'nudge' // someone else has changed a turn that a run holds
  | 'gap'; // anything may have been missed
export type Listener = (wakeup: Wakeup) => void;

const BY_INITIAL: Record<string, Wakeup> = { f: 'facts', r: 'rest', t: 'text', n: 'nudge' };

/** What a wakeup is about. No escaped id holds a '#'. */
export const topic = {
  conversation: escapeId,
  inbox: (tenant = '') => `#inbox:${escapeId(tenant)}`,
};

export const encodeWakeup = (wakeup: Wakeup, about: string) => wakeup[0] + about;

/** A subscriber sends nothing, so without a ping it would never notice a connection that died silently. */
const PING_EVERY_MS = 5000;

/** One subscriber connection, opened on first use, for all who wait in this keeper. */
export class Wakeups {
  readonly #origin: Connection;
  readonly #channel: string;
  readonly #listeners = new Map<string, Set<Listener>>();
  #connection: Connection | undefined;
  #subscribed: Promise<unknown> | undefined;
  #pinger: NodeJS.Timeout | undefined;

  constructor(origin: Connection, channel: string) {
    this.#origin = origin;
    this.#channel = channel;
  }

  /** Resolves, with the way to stop, once no later write can go unannounced. Read after that. */
  async listen(about: string, listener: Listener): Promise<() => void> {
    await this.#subscribe();
    const listeners = this.#listeners.get(about) ?? new Set();
    this.#listeners.set(about, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(about);
    };
  }

  close(): void {
    clearInterval(this.#pinger);
    this.#connection?.close();
    this.#wakeEveryone();
  }

  #subscribe(): Promise<unknown> {
    if (this.#subscribed) return this.#subscribed;
    // A closed origin refuses the request, where a new connection would outlive the keeper.
    const connection = this.#origin.isClosed ? this.#origin : (this.#connection ??= this.#open());
    this.#subscribed = connection.request((redis) => redis.subscribe(this.#channel));
    this.#subscribed.catch(() => (this.#subscribed = undefined));
    return this.#subscribed;
  }

  #open(): Connection {
    const connection = this.#origin.another();
    const { redis } = connection;
    redis.on('message', (_channel: string, message: string) => {
      for (const word of message.split(' ')) {
        const wakeup = BY_INITIAL[word.charAt(0)] ?? 'gap';
        this.#listeners.get(word.slice(1))?.forEach((listener) => listener(wakeup));
      }
    });
    redis.on('ready', () => this.#resubscribe());
    redis.on('close', () => (this.#subscribed = undefined));
    this.#pinger = setInterval(() => {
      // A cluster client replaces a lost subscriber node without a word, so there any ping may follow a gap.
      if (this.#subscribed && !redis.isCluster) redis.ping().catch(() => {});
      else this.#resubscribe();
    }, PING_EVERY_MS).unref();
    return connection;
  }

  #resubscribe(): void {
    this.#subscribed = undefined;
    // On failure, the next reconnection or ping tries again.
    this.#subscribe().then(
      () => this.#wakeEveryone(),
      () => {},
    );
  }

  #wakeEveryone(): void {
    for (const listeners of this.#listeners.values()) listeners.forEach((listener) => listener('gap'));
  }
}
