import type { z } from 'zod';
import { corruptRecord, quote } from '../domain/errors.ts';
import { type Entry, storedEntrySchema } from '../domain/facts.ts';
import {
  type CallRecord,
  callRecordSchema,
  type ConversationRecord,
  conversationRecordSchema,
  type RecordIds,
  type TurnRecord,
  turnRecordSchema,
} from '../domain/records.ts';
import { escapeId, unescapeId } from './keys.ts';

// How records and entries are written as Redis strings. To Lua they are opaque.

/** The fields of a conversation's hash. */
export const field = {
  /** Its incarnation and version. */
  head: 'head',
  /** The names of the fields that every load brings along. */
  workingSet: 'workingSet',
  /** The position of an entry that did not parse. */
  damaged: 'damaged',
  updatedAt: 'updatedAt',
  conversation: 'conversation',
  turn: (turnId: string) => `turn:${escapeId(turnId)}`,
  call: (callId: string) => `call:${escapeId(callId)}`,
};

export function fieldsOf({ turnIds, callIds }: RecordIds): string[] {
  return [...turnIds.map(field.turn), ...callIds.map(field.call)];
}

export function parseStored<Schema extends z.ZodType>(
  schema: Schema,
  text: string,
): z.output<Schema> | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

export interface Head {
  incarnation: string;
  version: number;
}

export const encodeHead = ({ incarnation, version }: Head) =>
  version === 0 ? '' : `${incarnation}.${version}`;

export interface Records {
  head: Head | undefined;
  damaged: number | undefined;
  updatedAt: number | undefined;
  conversation: ConversationRecord | undefined;
  turns: Map<string, TurnRecord | undefined>;
  calls: Map<string, CallRecord | undefined>;
}

/** A field that was asked for has the value null, unless it comes again with another. */
export function decodeRecords(conversationId: string, fields: Iterable<[string, string | null]>): Records {
  const records: Records = {
    head: undefined,
    damaged: undefined,
    updatedAt: undefined,
    conversation: undefined,
    turns: new Map(),
    calls: new Map(),
  };
  for (const [name, text] of fields) {
    const unreadable = (): never => {
      throw corruptRecord(conversationId, `its record ${quote(name)} does not parse`);
    };
    const decode = <Schema extends z.ZodType>(schema: Schema) =>
      text === null ? undefined : (parseStored(schema, text) ?? unreadable());

    if (name.startsWith('turn:')) records.turns.set(unescapeId(name.slice(5)), decode(turnRecordSchema));
    else if (name.startsWith('call:')) records.calls.set(unescapeId(name.slice(5)), decode(callRecordSchema));
    else if (name === field.conversation) records.conversation = decode(conversationRecordSchema);
    else if (name === field.damaged && text !== null) records.damaged = Number(text);
    else if (name === field.updatedAt && text !== null) records.updatedAt = Number(text) || undefined;
    else if (name === field.head && text !== null) {
      const [, incarnation, version] = /^([\w-]+)\.(\d+)$/.exec(text) ?? unreadable();
      records.head = { incarnation: incarnation as string, version: Number(version) };
    }
  }
  return records;
}

export function encodeEntry({ at, turnId, facts }: Entry): string {
  return JSON.stringify({ at, turnId, facts });
}

/** A commit's first entry starts with its operation id, by which the commit knows its own replay. */
export function withOperation(operationId: string, entry: string): { mark: string; entry: string } {
  const mark = `{"op":"${operationId}",`;
  return { mark, entry: mark + entry.slice(1) };
}

export function decodeEntry(text: string, index: number): Entry | undefined {
  const entry = parseStored(storedEntrySchema, text);
  return entry && { index, at: entry.at, turnId: entry.turnId, facts: entry.facts };
}
