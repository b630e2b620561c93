import { corruptRecord } from '../domain/errors.ts';
import type { ConversationState, RecordIds } from '../domain/records.ts';
import { BLOCK_CHARS, encodeBlock } from './block.ts';
import { encodeHead, field, fieldsOf, operationOf, type StoredEntry } from './codec.ts';
import { type Count, COUNTS, encodeCounts } from './counts.ts';
import type { Headroom } from './headroom.ts';
import { encodeIndexChanges, type IndexChange } from './indexes.ts';
import type { Journal } from './journal.ts';
import type { Link } from './link.ts';
import type { Memos, StoredRecord } from './memo.ts';
import type { ScriptRequest } from './scripts.ts';
import { SETTINGS, type Settings, type SettingsStore } from './settings.ts';

/** All that one atomic write does to a conversation. */
export interface Change {
  before: ConversationState;
  after: ConversationState;
  entries: StoredEntry[];
  workingSet: RecordIds;
  indexes: IndexChange[];
  counts: Count[];
  /** Those that it was judged by. */
  settings: Settings;
  /** Redis's time from which the change no longer holds. */
  validUntil: number;
  /** From `encodeWakeup`. */
  wakeups: string[];
  isNewWork: boolean;
  /** A turn has ended, so what it left can be compressed. */
  seals: boolean;
}

/** Sends the commit, and says whether it is stored. If not, it never will be. After 'unavailable', call it again. */
export type Commit = () => Promise<boolean>;

type Outcome = 'stored' | 'lost_race' | 'too_late' | 'new_settings' | 'corrupt';

interface Parts {
  link: Link;
  journal: Journal;
  memos: Memos;
  settings: SettingsStore;
  headroom: Headroom;
}

export function prepareCommit({ link, journal, memos, settings, headroom }: Parts, change: Change): Commit {
  const { before, after, entries, isNewWork } = change;
  const { conversationId } = before;
  const records = changedRecords(change);
  const sealed = change.seals ? seal(memos, change, records) : undefined;
  const request = encode(link, change, records, sealed);
  let mayHaveLanded = false;

  return async () => {
    if (isNewWork && !mayHaveLanded && !headroom.spend(request.chars ?? 0)) await headroom.check();
    mayHaveLanded = true;
    const outcome = await link.scripts.run<Outcome>(isNewWork ? 'commitNewWork' : 'commit', request);
    if (outcome === 'corrupt')
      throw corruptRecord(conversationId, 'its journal or an index does not match its records');
    if (outcome === 'new_settings') await settings.reload(request.partition);
    // The winner of the race may be this very commit, sent before with its reply lost.
    const isReplay =
      outcome === 'lost_race' &&
      (await journal.operationAt(conversationId, before.version)) === operationOf(entries[0]?.text ?? '');
    if (outcome !== 'stored' && !isReplay) return false;

    memos.use(conversationId, after, (memo) => {
      if (memo.version > after.version) return;
      if (memo.version !== before.version) memo.records.clear();
      memo.version = after.version;
      for (const [name, stored] of records) memo.records.set(name, stored);
      for (const stored of sealed?.entries ?? []) stored.isSealed = true;
      memo.add(entries);
    });
    return true;
  };
}

function changedRecords({ before, after }: Change): Map<string, StoredRecord> {
  const records = new Map<string, StoredRecord>();
  const add = (name: string, record: unknown) =>
    records.set(name, { record, text: JSON.stringify(record), block: undefined });
  if (after.conversation !== before.conversation) add(field.conversation, after.conversation);
  for (const [turnId, turn] of after.turns)
    if (turn !== before.turns.get(turnId)) add(field.turn(turnId), turn);
  for (const [callId, call] of after.calls)
    if (call !== before.calls.get(callId)) add(field.call(callId), call);
  return records;
}

const charsOf = (items: Iterable<{ text: string }>) => {
  let chars = 0;
  for (const { text } of items) chars += text.length;
  return chars;
};

/** Compresses the entries since the last block, and the records that are out of use, as far as this process has them. */
function seal(memos: Memos, change: Change, records: Map<string, StoredRecord>) {
  const { before, after } = change;
  const known = memos.peek(before.conversationId);
  const memo =
    known?.incarnation === before.incarnation && known.version === before.version ? known : undefined;
  const all = (memo?.unsealed(before.version) ?? []).concat(change.entries);
  const entries = charsOf(all) <= BLOCK_CHARS ? all : change.entries;
  const from = after.version - entries.length;

  const inUse = new Set(fieldsOf(change.workingSet));
  if (inUse.size > 0) inUse.add(field.conversation);
  const done = [...new Map([...(memo?.records ?? []), ...records])].filter(
    ([name, { block }]) => block === undefined && !inUse.has(name),
  );
  if (charsOf(entries) + charsOf(done.map(([, stored]) => stored)) > 2 * BLOCK_CHARS) return undefined;
  for (const [name, { record, text }] of done) records.set(name, { record, text, block: from });
  const block = encodeBlock({
    entries: entries.map(({ text }) => text),
    records: new Map(done.map(([name, { text }]) => [name, text])),
  });
  return { from, entries, block };
}

function encode(
  { keys }: Link,
  change: Change,
  records: Map<string, StoredRecord>,
  sealed: ReturnType<typeof seal>,
): ScriptRequest {
  const { before, after, entries, validUntil } = change;
  const { partition, records: recordsKey, journal } = keys.conversation(before.conversationId);
  const fields = [field.head, encodeHead(after), field.workingSet, fieldsOf(change.workingSet).join(' ')];
  for (const [name, { text, block }] of records)
    fields.push(name, block === undefined ? text : String(block));
  const indexes = encodeIndexChanges(keys, partition, change.indexes);
  return {
    partition,
    keys: [
      recordsKey,
      journal,
      keys.inPartition(partition, SETTINGS),
      keys.inPartition(partition, COUNTS),
      ...indexes.keys,
    ],
    args: [
      encodeHead(before),
      before.version,
      change.settings.id,
      validUntil === Infinity ? 0 : validUntil,
      sealed ? [] : entries.map(({ text }) => text),
      fields,
      indexes.changes,
      encodeCounts(change.counts),
      change.wakeups.join(' '),
    ],
    binary: sealed && { value: sealed.block, args: [sealed.from, sealed.entries.length] },
    chars: charsOf(entries) + charsOf(records.values()),
    isDurable: true,
  };
}
