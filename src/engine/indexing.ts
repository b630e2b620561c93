import {
  type CallRecord,
  callStatusOf,
  type ConversationState,
  type TurnRecord,
  turnStatusOf,
} from '../domain/records.ts';
import { isInDoubt, type TurnStatus } from '../domain/status.ts';
import { needsSomeone } from '../machines/owed.ts';
import type { IndexChange } from '../store/commit.ts';
import { everyFilter, type Facets, type Listing, memberOf, positionOf } from '../store/listings.ts';
import { schedule, scheduledAs } from '../store/schedules.ts';

// Where each record stands in the indexes, and so what a change of it does to them.

/**
 * Turns are listed by phase, which changes less often than status. Most turns are committed, so those have
 * no listing of their own, and are picked out of the list of all.
 */
export function phaseOf(status: TurnStatus): string | undefined {
  if (status === 'committed') return undefined;
  const isWorking =
    status === 'generating' || status === 'responded' || status === 'dispatching' || status === 'stopping';
  return isWorking ? 'working' : status;
}

/** The inbox's one phase: calls that are 'unknown' or in 'conflict'. */
export const IN_DOUBT = 'in-doubt';

export function indexChanges(before: ConversationState, after: ConversationState): IndexChange[] {
  const { conversationId, conversation } = after;
  const changes: IndexChange[] = [];
  if (conversation && !before.conversation) {
    const { owner, tenant, createdAt } = conversation.context;
    changes.push(
      ...listed('conversations', everyFilter({ owner, tenant }), positionOf(createdAt, 0, [conversationId])),
    );
  }
  for (const [turnId, turn] of changed(after.turns, before.turns)) {
    const was = before.turns.get(turnId);
    changes.push(
      ...turnSchedules(conversationId, turnId, was, turn),
      ...turnListings(after, turnId, was, turn),
    );
  }
  for (const [callId, call] of changed(after.calls, before.calls)) {
    const was = before.calls.get(callId);
    const isListed = was !== undefined && needsSomeone(was);
    if (needsSomeone(call) === isListed) continue;
    changes.push(...(isListed ? unlisted(inboxListings(after, was)) : inboxListings(after, call)));
  }
  return changes;
}

/** The records that a change has replaced. They are immutable, so identity tells. */
export function changed<Item>(
  after: ReadonlyMap<string, Item | undefined>,
  before: ReadonlyMap<string, Item | undefined>,
): [string, Item][] {
  const found: [string, Item][] = [];
  for (const [id, item] of after) if (item && item !== before.get(id)) found.push([id, item]);
  return found;
}

function turnSchedules(
  conversationId: string,
  turnId: string,
  was: TurnRecord | undefined,
  turn: TurnRecord,
) {
  const member = scheduledAs({ conversationId, turnId });
  const changes: IndexChange[] = [];
  const dueAt = turn.context.run?.notBefore;
  if (dueAt !== was?.context.run?.notBefore)
    changes.push({ index: schedule.due(turn.context.agent), member, score: dueAt });
  if (turn.deadline !== was?.deadline)
    changes.push({ index: schedule.deadlines, member, score: turn.deadline });
  return changes;
}

function turnListings(
  state: ConversationState,
  turnId: string,
  was: TurnRecord | undefined,
  turn: TurnRecord,
) {
  const [oldPhase, phase] = [was && phaseOf(turnStatusOf(was)), phaseOf(turnStatusOf(turn))];
  if (was && oldPhase === phase) return [];
  const { conversationId, conversation } = state;
  const { agent, submittedAt } = turn.context;
  const position = positionOf(submittedAt, turn.spans[0]?.[0] ?? 0, [conversationId, turnId]);
  const filters = everyFilter({ agent, tenant: conversation?.context.tenant });
  const inPhase = (name: string | undefined) =>
    name === undefined
      ? []
      : listed(
          'turns',
          filters.map((filter) => ({ phase: name, ...filter })),
          position,
        );
  const forGood = was ? [] : listed('turns', [...filters, { conversationId }], position);
  return [...forGood, ...unlisted(inPhase(oldPhase)), ...inPhase(phase)];
}

function inboxListings({ conversationId, conversation, turns }: ConversationState, call: CallRecord) {
  const { turnId, callId, toolName, proposedAt } = call.context;
  const facets = { tenant: conversation?.context.tenant, agent: turns.get(turnId)?.context.agent, toolName };
  const position = positionOf(proposedAt, call.spans[0]?.[0] ?? 0, [conversationId, turnId, callId]);
  const inDoubt = isInDoubt(callStatusOf(call))
    ? everyFilter({ tenant: facets.tenant }).map((filter) => ({ phase: IN_DOUBT, ...filter }))
    : [];
  return listed('inbox', [...everyFilter(facets), { conversationId }, ...inDoubt], position);
}

function listed(index: Listing, filters: Facets[], position: string): IndexChange[] {
  return filters.map((filter) => ({ index, member: memberOf(filter, position), score: 0 }));
}

function unlisted(changes: IndexChange[]): IndexChange[] {
  return changes.map(({ index, member }) => ({ index, member, score: undefined }));
}
