import { corruptRecord } from '../domain/errors.ts';
import type { ConversationState, RecordIds } from '../domain/records.ts';
import { encodeHead, field, fieldsOf, withOperation } from './codec.ts';
import { type Keys, shortId } from './keys.ts';
import type { ScriptRequest, Scripts } from './scripts.ts';

/** Scores a member of one of a partition's sorted sets, or with no score removes it. */
export interface IndexChange {
  index: string;
  member: string;
  score: number | undefined;
}

/** All that one atomic write does to a conversation. */
export interface Change {
  before: ConversationState;
  after: ConversationState;
  at: number;
  /** From `encodeEntry`. */
  entries: string[];
  workingSet: RecordIds;
  indexes: IndexChange[];
  /** Redis's time from which the change no longer holds. */
  validUntil: number;
  /** From `encodeWakeup`. */
  wakeups: string[];
  isNewWork: boolean;
}

/** Anything but 'stored' means that nothing was, and that nothing of this change ever will be. */
export type CommitOutcome = 'stored' | 'lost_race' | 'too_late';

/** Sends the commit. After 'unavailable', call it again: Redis knows its replay. */
export type Commit = () => Promise<CommitOutcome>;

export function prepareCommit(scripts: Scripts, keys: Keys, change: Change): Commit {
  const request = encode(keys, change);
  return async () => {
    const outcome = await scripts.run<CommitOutcome | 'corrupt'>(
      change.isNewWork ? 'commitNewWork' : 'commit',
      request,
    );
    if (outcome !== 'corrupt') return outcome;
    throw corruptRecord(change.before.conversationId, 'its journal or an index does not match its records');
  };
}

function encode(keys: Keys, change: Change): ScriptRequest {
  const { before, entries, validUntil, wakeups } = change;
  const { partition, records, journal } = keys.conversation(before.conversationId);
  const { mark, entry } = withOperation(shortId(), entries[0] ?? '');
  const indexes = byIndex(change.indexes);
  return {
    partition,
    keys: [records, journal, ...Array.from(indexes.keys(), (index) => keys.inPartition(partition, index))],
    args: [
      encodeHead(before),
      before.version,
      mark,
      validUntil === Infinity ? 0 : validUntil,
      entries.with(0, entry),
      changedFields(change),
      [...indexes.values()],
      wakeups.join(' '),
    ],
  };
}

function byIndex(changes: IndexChange[]) {
  const indexes = new Map<string, [removed: string[], added: (string | number)[]]>();
  for (const { index, member, score } of changes) {
    const [removed, added] = indexes.get(index) ?? [[], []];
    if (score === undefined) removed.push(member);
    else added.push(score, member);
    indexes.set(index, [removed, added]);
  }
  return indexes;
}

function changedFields({ before, after, at, workingSet }: Change): string[] {
  const fields = [
    field.head,
    encodeHead(after),
    field.workingSet,
    fieldsOf(workingSet).join(' '),
    field.updatedAt,
    String(at),
  ];
  if (after.conversation !== before.conversation) {
    fields.push(field.conversation, JSON.stringify(after.conversation));
  }
  for (const [turnId, turn] of after.turns) {
    if (turn !== before.turns.get(turnId)) fields.push(field.turn(turnId), JSON.stringify(turn));
  }
  for (const [callId, call] of after.calls) {
    if (call !== before.calls.get(callId)) fields.push(field.call(callId), JSON.stringify(call));
  }
  return fields;
}
