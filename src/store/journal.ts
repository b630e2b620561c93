import { corruptRecord } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import type { Spans } from '../domain/records.ts';
import { decodeEntry } from './codec.ts';
import type { Connection, RedisClient } from './connection.ts';
import type { Keys } from './keys.ts';

/** Entries a round trip, so that a long conversation does not hold Redis up. */
export const PAGE = 256;

/** Plain read commands only, here and in `Records`, so that a user who may not write can use them. */
export class Journal {
  readonly #connection: Connection;
  readonly #keys: Keys;

  constructor(connection: Connection, keys: Keys) {
    this.#connection = connection;
    this.#keys = keys;
  }

  length(conversationId: string): Promise<number> {
    const { journal } = this.#keys.conversation(conversationId);
    return readKey(this.#connection, conversationId, (redis) => redis.llen(journal));
  }

  /** The entries `[from, to)`, or as many as there are. */
  async read(conversationId: string, from: number, to = Infinity): Promise<Entry[]> {
    const { journal } = this.#keys.conversation(conversationId);
    const entries: Entry[] = [];
    for (let start = from; start < to; start += PAGE) {
      const last = Math.min(start + PAGE, to) - 1;
      const texts = await readKey(this.#connection, conversationId, (redis) =>
        redis.lrange(journal, start, last),
      );
      for (const text of texts) {
        const index = from + entries.length;
        entries.push(decodeEntry(text, index) ?? unreadable(conversationId, index));
      }
      if (texts.length < PAGE) break;
    }
    return entries;
  }

  /** The entries that a record points to. All must be there. */
  async readSpans(conversationId: string, spans: Spans): Promise<Entry[]> {
    const stretches = await Promise.all(
      spans.map(async ([from, to]) => {
        const entries = await this.read(conversationId, from, to);
        return entries.length === to - from ? entries : unreadable(conversationId, from + entries.length);
      }),
    );
    return ([] as Entry[]).concat(...stretches);
  }
}

const damagedAt = new WeakMap<object, number>();

/** The position of the entry that this error is about, if it is about one. */
export function damagedEntryOf(error: unknown): number | undefined {
  return error instanceof Error ? damagedAt.get(error) : undefined;
}

function unreadable(conversationId: string, index: number): never {
  const error = corruptRecord(conversationId, `entry ${index} of its journal is missing or does not parse`);
  damagedAt.set(error, index);
  throw error;
}

export function readKey<Reply>(
  connection: Connection,
  conversationId: string,
  read: (redis: RedisClient) => Promise<Reply>,
): Promise<Reply> {
  return connection.request((redis) =>
    read(redis).catch((error: Error) => {
      throw error.message.startsWith('WRONGTYPE')
        ? corruptRecord(conversationId, 'one of its keys has the wrong type')
        : error;
    }),
  );
}
