import { randomBytes } from 'node:crypto';
import { corruptRecord } from '../domain/errors.ts';
import type { ConversationState, RecordIds } from '../domain/records.ts';
import { decodeRecords, field, fieldsOf, type Records as Decoded } from './codec.ts';
import type { Connection } from './connection.ts';
import { type Journal, readKey } from './journal.ts';
import type { Keys } from './keys.ts';
import type { Scripts } from './scripts.ts';
import { encodeWakeup } from './wakeups.ts';

type Fields = [name: string, value: string | null][];

/** Reads a conversation's snapshots, each read as of one moment. */
export class Records {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #scripts: Scripts;
  readonly #journal: Journal;

  constructor(connection: Connection, keys: Keys, scripts: Scripts, journal: Journal) {
    this.#connection = connection;
    this.#keys = keys;
    this.#scripts = scripts;
    this.#journal = journal;
  }

  /** For a write: the named records and the working set. */
  async load(conversationId: string, ids: RecordIds): Promise<ConversationState> {
    const { partition, records } = this.#keys.conversation(conversationId);
    const names = [field.head, field.damaged, field.conversation, ...fieldsOf(ids)];
    const request = { partition, keys: [records], args: [names.length, ...names] };
    const fields = await this.#scripts.run<Fields | 'corrupt'>('load', request);
    if (fields === 'corrupt') throw corruptRecord(conversationId, 'its records key has the wrong type');
    const { head, conversation, turns, calls } = await this.#decode(conversationId, fields);
    if (!head !== !conversation) throw corruptRecord(conversationId, 'its head or its own record is missing');
    const { incarnation, version } = head ?? {
      incarnation: randomBytes(9).toString('base64url'),
      version: 0,
    };
    return { conversationId, incarnation, version, conversation, turns, calls };
  }

  /** For a view: the named records alone. */
  async read(
    conversationId: string,
    ids: RecordIds,
  ): Promise<Pick<Decoded, 'conversation' | 'turns' | 'calls'>> {
    const { records } = this.#keys.conversation(conversationId);
    // A call's view takes its tenant from the conversation.
    const names = [field.damaged, ...fieldsOf(ids), ...(ids.callIds.length > 0 ? [field.conversation] : [])];
    const values = await readKey(this.#connection, conversationId, (redis) => redis.hmget(records, ...names));
    return this.#decode(
      conversationId,
      names.map((name, at) => [name, values[at] ?? null]),
    );
  }

  async readAll(conversationId: string): Promise<Decoded> {
    const { records } = this.#keys.conversation(conversationId);
    const fields = await readKey(this.#connection, conversationId, (redis) => redis.hgetall(records));
    return decodeRecords(conversationId, Object.entries(fields));
  }

  /** Points every later load and read at a bad entry, which they would not otherwise come across. */
  async markDamaged(conversationId: string, index: number): Promise<void> {
    const { records } = this.#keys.conversation(conversationId);
    await this.#connection.request(async (redis) => {
      await redis.hset(records, field.damaged, index);
      await redis.publish(this.#keys.wakeups, encodeWakeup('rest', conversationId));
    });
  }

  async #decode(conversationId: string, fields: Fields): Promise<Decoded> {
    const decoded = decodeRecords(conversationId, fields);
    const { damaged } = decoded;
    // This throws for as long as the entry has not been repaired.
    if (damaged !== undefined) await this.#journal.readSpans(conversationId, [[damaged, damaged + 1]]);
    return decoded;
  }
}
