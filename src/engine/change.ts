import type { CallRecord, ConversationState, TurnRecord } from '../domain/records.ts';
import { isAtRest, isSuspect, needsSomeone, owedRun, validUntil, workingSet } from '../machines/owed.ts';
import type { OwedRun } from '../queues/jobs.ts';
import type { Change } from '../store/commit.ts';
import { type IndexEntry, indexEntries } from '../store/indexes.ts';

// What follows from two states of a conversation: the write between them, and the runs that it owes.

export function changeBetween(
  before: ConversationState,
  after: ConversationState,
  { entries, isNewWork }: Pick<Change, 'entries' | 'isNewWork'>,
): Change {
  const [was, is] = [indexedIn(before, after), indexedIn(after, before)];
  const keyOf = ({ index, member }: IndexEntry) => `${index} ${member}`;
  const oldScores = new Map(was.map((entry) => [keyOf(entry), entry.score]));
  const kept = new Set(is.map(keyOf));
  return {
    before,
    after,
    entries,
    isNewWork,
    workingSet: workingSet(after),
    unindex: was.filter((entry) => !kept.has(keyOf(entry))),
    index: is.filter((entry) => oldScores.get(keyOf(entry)) !== entry.score),
    validUntil: validUntil(before, after),
    cameToRest: differing(after.turns, before.turns).some(([, turn]) => isAtRest(turn)),
  };
}

export function runsOwedBy({ before, after }: Change): OwedRun[] {
  return differing(after.turns, before.turns)
    .flatMap(([turnId, turn]) => owedRunOf(after.conversationId, turnId, turn) ?? [])
    .filter(({ turnId, runId }) => runId !== before.turns.get(turnId)?.context.run?.id);
}

export function owedRunOf(conversationId: string, turnId: string, turn: TurnRecord): OwedRun | undefined {
  const run = owedRun(turn);
  if (!run) return undefined;
  const { agent } = turn.context;
  return { agent, conversationId, turnId, runId: run.id, notBefore: run.notBefore, suspect: isSuspect(turn) };
}

/** The index entries of those records of `state` that `other` does not share. */
function indexedIn(state: ConversationState, other: ConversationState): IndexEntry[] {
  const { conversationId, conversation } = state;
  const entries: IndexEntry[] = [];
  if (conversation && !other.conversation) {
    entries.push(...indexEntries.conversation(conversationId, conversation.context.createdAt));
  }
  for (const [turnId, { context }] of differing(state.turns, other.turns)) {
    if (context.run)
      entries.push(...indexEntries.due(context.agent, { conversationId, turnId }, context.run.notBefore));
  }
  for (const [, call] of differing(state.calls, other.calls)) {
    if (needsSomeone(call)) entries.push(...inboxEntries(state, call));
  }
  return entries;
}

function inboxEntries(
  { conversationId, conversation, turns }: ConversationState,
  call: CallRecord,
): IndexEntry[] {
  const { turnId, callId, toolName, proposedAt } = call.context;
  const facets = { tenant: conversation?.context.tenant, agent: turns.get(turnId)?.context.agent, toolName };
  return indexEntries.inbox({ conversationId, turnId, callId }, facets, [
    proposedAt,
    call.spans[0]?.[0] ?? 0,
  ]);
}

/** The records of `these` that are not the same in `those`. Records are immutable, so identity tells. */
function differing<Item>(
  these: ReadonlyMap<string, Item | undefined>,
  those: ReadonlyMap<string, Item | undefined>,
): [string, Item][] {
  const found: [string, Item][] = [];
  for (const [id, item] of these) if (item && item !== those.get(id)) found.push([id, item]);
  return found;
}
