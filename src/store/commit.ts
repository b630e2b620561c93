import { randomUUID } from 'node:crypto';
import { corruptRecord } from '../domain/errors.ts';
import type { ConversationState, RecordIds } from '../domain/records.ts';
import { encodeHead, field, fieldsOf, withOperation } from './codec.ts';
import type { IndexEntry } from './indexes.ts';
import type { Keys } from './keys.ts';
import type { ScriptRequest, Scripts } from './scripts.ts';
import { encodeWakeup } from './wakeups.ts';

/** All that one atomic write does to a conversation. */
export interface Change {
  before: ConversationState;
  after: ConversationState;
  /** From `encodeEntry`. */
  entries: string[];
  workingSet: RecordIds;
  unindex: IndexEntry[];
  index: IndexEntry[];
  /** Redis's time from which the change no longer holds. */
  validUntil: number;
  /** Whether a turn parked or ended, which is all that `wait` wakes for. */
  cameToRest: boolean;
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
  const { before, entries, validUntil } = change;
  const { partition, records, journal } = keys.conversation(before.conversationId);
  const { mark, entry } = withOperation(randomUUID().slice(-17), entries[0] ?? '');
  const indexes = [...new Set([...change.unindex, ...change.index].map(({ index }) => index))];
  const counted = (values: (string | number)[]) => [values.length, ...values];
  return {
    partition,
    keys: [records, journal, ...indexes.map((index) => keys.inPartition(partition, index))],
    args: [
      encodeHead(before),
      before.version,
      mark,
      validUntil === Infinity ? 0 : validUntil,
      entries.length === 0 ? '' : encodeWakeup(change.cameToRest ? 'rest' : 'facts', before.conversationId),
      ...counted(entries.length === 0 ? [] : entries.with(0, entry)),
      ...counted(changedFields(change)),
      indexes.length,
      ...indexes.flatMap((name) => [
        ...counted(change.unindex.filter(({ index }) => index === name).map(({ member }) => member)),
        ...counted(
          change.index.flatMap(({ index, score, member }) => (index === name ? [score, member] : [])),
        ),
      ]),
    ],
  };
}

function changedFields({ before, after, workingSet }: Change): string[] {
  const fields = [field.head, encodeHead(after), field.workingSet, fieldsOf(workingSet).join(' ')];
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
