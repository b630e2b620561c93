import { corruptRecord } from '../domain/errors.ts';
import type { ConversationState, RecordIds } from '../domain/records.ts';
import { decodeRecords, field, fieldsOf, type Records as Decoded } from './codec.ts';
import type { Journal } from './journal.ts';
import { type Keys, shortId } from './keys.ts';
import type { Reader } from './reader.ts';
import type { Scripts } from './scripts.ts';
import { encodeWakeup, topic } from './wakeups.ts';

type Fields = [name: string, value: string | null][];

const ALWAYS = [field.head, field.damaged, field.conversation];

/** Reads a conversation's snapshots, each read as of one moment. */
export class Records {
  readonly #reader: Reader;
  readonly #keys: Keys;
  readonly #scripts: Scripts;
  readonly #journal: Journal;

  constructor(reader: Reader, keys: Keys, scripts: Scripts, journal: Journal) {
    this.#reader = reader;
    this.#keys = keys;
    this.#scripts = scripts;
    this.#journal = journal;
  }

  /** For a write: the named records and the working set. */
  async load(conversationId: string, ids: RecordIds): Promise<ConversationState> {
    const { partition, records } = this.#keys.conversation(conversationId);
    const names = [...ALWAYS, ...fieldsOf(ids)];
    const request = { partition, keys: [records], args: [names] };
    const found = await this.#scripts.run<string[] | 'corrupt'>('load', request);
    if (found === 'corrupt') throw corruptRecord(conversationId, 'its records key has the wrong type');
    const fields: Fields = names.map((name) => [name, null]);
    for (let at = 0; at < found.length; at += 2) fields.push([found[at] as string, found[at + 1] as string]);
    return this.#stateFrom(conversationId, fields);
  }

  /** For a view: the named records alone. */
  async read(conversationId: string, ids: RecordIds): Promise<ConversationState & { updatedAt?: number }> {
    const names = [...ALWAYS, field.updatedAt, ...fieldsOf(ids)];
    const values = await this.#reader.latest(conversationId, (redis, { records }) =>
      redis.hmget(records, ...names),
    );
    return this.#stateFrom(
      conversationId,
      names.map((name, at) => [name, values[at] ?? null]),
    );
  }

  async readAll(conversationId: string): Promise<Decoded> {
    const fields = await this.#reader.latest(conversationId, (redis, { records }) => redis.hgetall(records));
    return decodeRecords(conversationId, Object.entries(fields));
  }

  /** Points every later load and read at a bad entry, which they would not otherwise come across. */
  async markDamaged(conversationId: string, index: number): Promise<void> {
    await this.#reader.known(conversationId, async (redis, { records }) => {
      await redis.hset(records, field.damaged, index);
      await redis.publish(this.#keys.wakeups, encodeWakeup('rest', topic.conversation(conversationId)));
    });
  }

  async #stateFrom(
    conversationId: string,
    fields: Fields,
  ): Promise<ConversationState & { updatedAt?: number }> {
    const { head, damaged, updatedAt, conversation, turns, calls } = decodeRecords(conversationId, fields);
    if (!head !== !conversation) throw corruptRecord(conversationId, 'its head or its own record is missing');
    // This throws for as long as the entry has not been repaired.
    if (damaged !== undefined) await this.#journal.readSpans(conversationId, [[damaged, damaged + 1]]);
    const { incarnation, version } = head ?? { incarnation: shortId(), version: 0 };
    return { conversationId, incarnation, version, updatedAt, conversation, turns, calls };
  }
}
