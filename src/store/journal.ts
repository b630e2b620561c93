import { corruptRecord } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import type { Spans } from '../domain/records.ts';
import { decodeEntry } from './codec.ts';
import type { Reader } from './reader.ts';

/** Entries a round trip, so that a long conversation does not hold Redis up. */
export const PAGE = 256;

export class Journal {
  readonly #reader: Reader;

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  length(conversationId: string): Promise<number> {
    return this.#reader.latest(conversationId, (redis, { journal }) => redis.llen(journal));
  }

  /** A page of entries from `from` on, or as many as there are. */
  async readOn(conversationId: string, from: number): Promise<Entry[]> {
    const texts = await this.#reader.latest(conversationId, (redis, { journal }) =>
      redis.lrange(journal, from, from + PAGE - 1),
    );
    return decoded(conversationId, texts, from);
  }

  /** The entries that a record points to. All must be there. */
  async readSpans(conversationId: string, spans: Spans): Promise<Entry[]> {
    const stretches = await Promise.all(spans.map(([from, to]) => this.#readSpan(conversationId, from, to)));
    return ([] as Entry[]).concat(...stretches);
  }

  async #readSpan(conversationId: string, from: number, to: number): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (let start = from; start < to; start += PAGE) {
      const end = Math.min(start + PAGE, to);
      const texts = await this.#reader.known(conversationId, (redis, { journal }) =>
        redis.lrange(journal, start, end - 1),
      );
      entries.push(...decoded(conversationId, texts, start));
      if (texts.length < end - start) unreadable(conversationId, start + texts.length);
    }
    return entries;
  }
}

function decoded(conversationId: string, texts: string[], from: number): Entry[] {
  return texts.map((text, at) => decodeEntry(text, from + at) ?? unreadable(conversationId, from + at));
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
