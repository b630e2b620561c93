import type { z } from 'zod';
import { corruptRecord, quote } from '../domain/errors.ts';
import {
  type CallRecord,
  callRecordSchema,
  type ConversationRecord,
  conversationRecordSchema,
  type ConversationState,
  type RecordIds,
  type TurnRecord,
  turnRecordSchema,
} from '../domain/records.ts';
import type { Block } from './block.ts';
import { decodeHead, field, fieldsOf, type Head, parseStored } from './codec.ts';
import type { Journal } from './journal.ts';
import { unescapeId, uniqueId } from './keys.ts';
import type { Link } from './link.ts';
import type { Memos, StoredRecord } from './memo.ts';
import type { Reader } from './reader.ts';
import { encodeWakeup, topic } from './wakeups.ts';

/** Names and values, in turn. */
type Fields = string[];

const ALWAYS = [field.head, field.damaged, field.conversation];
const NO_IDS: RecordIds = { turnIds: [], callIds: [] };

function schemaOf(name: string): z.ZodType | undefined {
  if (name.startsWith('turn:')) return turnRecordSchema;
  if (name.startsWith('call:')) return callRecordSchema;
  return name === field.conversation ? conversationRecordSchema : undefined;
}

const blockIn = (value: string) => (value.length < 13 && /^\d+$/.test(value) ? Number(value) : undefined);

/** Reads a conversation's snapshots, each read as of one moment. */
export class Records {
  readonly #link: Link;
  readonly #reader: Reader;
  readonly #journal: Journal;
  readonly #memos: Memos;

  constructor(link: Link, reader: Reader, journal: Journal, memos: Memos) {
    this.#link = link;
    this.#reader = reader;
    this.#journal = journal;
    this.#memos = memos;
  }

  /** For a write: the named records and the working set. */
  async load(conversationId: string, ids: RecordIds): Promise<ConversationState> {
    const { partition, records } = this.#link.keys.conversation(conversationId);
    const request = { partition, keys: [records], args: [ALWAYS.concat(fieldsOf(ids))] };
    const fields = await this.#link.scripts.run<Fields | 'corrupt'>('load', request);
    if (fields === 'corrupt') throw corruptRecord(conversationId, 'its records key has the wrong type');
    return (
      (await this.#stateFrom(conversationId, ids, fields, 'with memo')) ?? this.load(conversationId, ids)
    );
  }

  /** For a view: the named records alone. */
  async read(conversationId: string, ids = NO_IDS, memo?: 'with memo'): Promise<ConversationState> {
    const names = ALWAYS.concat(fieldsOf(ids));
    const values = await this.#reader.latest(conversationId, (redis, { records }) =>
      redis.hmget(records, ...names),
    );
    const fields: Fields = [];
    for (const [at, value] of values.entries()) if (value !== null) fields.push(names[at] as string, value);
    return (await this.#stateFrom(conversationId, ids, fields, memo)) ?? this.read(conversationId, ids, memo);
  }

  async readAll(conversationId: string): Promise<ConversationState> {
    const all = await this.#reader.latest(conversationId, (redis, { records }) => redis.hgetall(records));
    return (
      (await this.#stateFrom(conversationId, NO_IDS, Object.entries(all).flat())) ??
      this.readAll(conversationId)
    );
  }

  /** Points every later load and read at a bad entry, which they would not otherwise come across. */
  async markDamaged(conversationId: string, index: number): Promise<void> {
    const { partition, records } = this.#link.keys.conversation(conversationId);
    const args = [index, encodeWakeup('rest', topic.conversation(conversationId))];
    await this.#link.scripts.run('markDamaged', { partition, keys: [records], args });
  }

  /** Undefined if the conversation was deleted while its blocks were read. */
  async #stateFrom(conversationId: string, ids: RecordIds, fields: Fields, memo?: 'with memo') {
    const unreadable = (name: string) =>
      corruptRecord(conversationId, `its record ${quote(name)} does not parse`);
    const headText = valueOf(fields, field.head);
    const head =
      headText === undefined ? { incarnation: uniqueId(), version: 0, updatedAt: 0 } : decodeHead(headText);
    if (!head) throw unreadable(field.head);

    // Its keys may have been restored from a backup, and its journal go another way from there.
    if (head.version < (this.#memos.peek(conversationId)?.version ?? 0)) this.#memos.forget(conversationId);
    const known = memo && this.#memos.peek(conversationId);
    const earlier = known?.incarnation === head.incarnation ? known.records : undefined;
    const found = new Map<string, StoredRecord>();
    let blocks: Map<number, Block | undefined> | undefined;
    for (let at = 0; at < fields.length; at += 2) {
      const [name, value] = [fields[at] as string, fields[at + 1] as string];
      const schema = schemaOf(name);
      if (!schema) continue;
      const block = blockIn(value);
      let stored = earlier?.get(name);
      if (!stored || stored.block !== block || (block === undefined && stored.text !== value)) {
        if (block !== undefined) blocks ??= await this.#blocksOf(conversationId, fields, head);
        if (blocks?.size === 0) return undefined;
        const text = block === undefined ? value : (blocks?.get(block)?.records.get(name) ?? '');
        stored = { record: parseStored(schema, text), text, block };
        if (!stored.record) throw unreadable(name);
      }
      found.set(name, stored);
    }

    const state = stateOf(conversationId, head, ids, found);
    if ((state.version === 0) !== !state.conversation)
      throw corruptRecord(conversationId, 'its head or its own record is missing');
    const damaged = Number(valueOf(fields, field.damaged) ?? -1);
    // This throws for as long as the entry has not been repaired.
    if (damaged >= 0) await this.#journal.readSpans(state, [[damaged, damaged + 1]]);
    if (memo && state.version > 0) this.#remember(conversationId, head, found);
    return state;
  }

  /** Empty if they may be another incarnation's. */
  async #blocksOf(conversationId: string, fields: Fields, { incarnation }: Head) {
    const indexes = new Set(
      fields.map((value, at) =>
        at % 2 === 1 && schemaOf(fields[at - 1] as string) ? blockIn(value) : undefined,
      ),
    );
    indexes.delete(undefined);
    const reads = Array.from(
      indexes as Set<number>,
      async (index) => [index, await this.#journal.block(conversationId, index)] as const,
    );
    const [blocks, head] = await Promise.all([Promise.all(reads), this.#journal.head(conversationId)]);
    return new Map(head?.incarnation === incarnation ? blocks : []);
  }

  #remember(conversationId: string, head: Head, found: Map<string, StoredRecord>): void {
    this.#memos.use(conversationId, head, (memo) => {
      if (head.version === memo.version) for (const [name, stored] of found) memo.records.set(name, stored);
      else if (head.version > memo.version) [memo.version, memo.records] = [head.version, found];
    });
  }
}

function valueOf(fields: Fields, name: string): string | undefined {
  for (let at = 0; at < fields.length; at += 2) if (fields[at] === name) return fields[at + 1];
  return undefined;
}

function stateOf(
  conversationId: string,
  head: Head,
  ids: RecordIds,
  found: Map<string, StoredRecord>,
): ConversationState {
  const turns = new Map<string, TurnRecord | undefined>();
  const calls = new Map<string, CallRecord | undefined>();
  for (const turnId of ids.turnIds) turns.set(turnId, undefined);
  for (const callId of ids.callIds) calls.set(callId, undefined);
  for (const [name, { record }] of found) {
    if (name.startsWith('turn:')) turns.set(unescapeId(name.slice(5)), record as TurnRecord);
    else if (name.startsWith('call:')) calls.set(unescapeId(name.slice(5)), record as CallRecord);
  }
  const { incarnation, version, updatedAt } = head;
  const conversation = found.get(field.conversation)?.record as ConversationRecord | undefined;
  return { conversationId, incarnation, version, updatedAt, conversation, turns, calls };
}
