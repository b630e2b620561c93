import type { Command } from '../domain/commands.ts';
import type { CallRecord, ConversationState, TurnRecord } from '../domain/records.ts';
import {
  isAtRest,
  isHeld,
  isSuspect,
  needsSomeone,
  owedRun,
  validUntil,
  workingSet,
} from '../machines/owed.ts';
import type { OwedRun } from '../queues/jobs.ts';
import type { Change } from '../store/commit.ts';
import { encodeWakeup, topic } from '../store/wakeups.ts';
import { changed, indexChanges } from './indexing.ts';
import type { Judged } from './judge.ts';

// What follows from some judged commands: the write that stores them, and the runs that it owes.

export function changeOf(
  before: ConversationState,
  commands: Command[],
  judged: Judged,
  now: number,
): Change {
  const after = judged.state;
  return {
    before,
    after,
    at: now,
    entries: judged.encoded,
    workingSet: workingSet(after),
    indexes: indexChanges(before, after),
    validUntil: validUntil(before, after, now),
    wakeups: wakeupsFor(before, after, commands),
    isNewWork: commands.length > 0 && commands.every(({ type }) => type === 'submit'),
  };
}

function wakeupsFor(before: ConversationState, after: ConversationState, commands: Command[]): string[] {
  const turns = changed(after.turns, before.turns);
  // A new deadline matters to `wait` too: it may be all that ends the turn.
  const mayRest = turns.some(([, turn]) => isAtRest(turn) || turn.deadline !== undefined);
  const isRunsOwn =
    commands.length > 0 && commands.every(({ type }) => type === 'report' || type === 'receipt');
  const touchesRun = !isRunsOwn && turns.some(([turnId]) => isHeld(before.turns.get(turnId)));
  const own = topic.conversation(after.conversationId);
  const wakeups = [encodeWakeup(mayRest ? 'rest' : 'facts', own)];
  if (touchesRun) wakeups.push(encodeWakeup('nudge', own));
  const isListed = (call: CallRecord | undefined) => call !== undefined && needsSomeone(call);
  if (
    changed(after.calls, before.calls).some(([id, call]) => isListed(call) || isListed(before.calls.get(id)))
  ) {
    const tenant = after.conversation?.context.tenant;
    for (const whose of new Set([undefined, tenant])) wakeups.push(encodeWakeup('facts', topic.inbox(whose)));
  }
  return wakeups;
}

export function runsOwedBy({ before, after }: Change): OwedRun[] {
  return changed(after.turns, before.turns)
    .flatMap(([turnId, turn]) => owedRunOf(after.conversationId, turnId, turn) ?? [])
    .filter(({ turnId, runId }) => runId !== before.turns.get(turnId)?.context.run?.id);
}

export function owedRunOf(conversationId: string, turnId: string, turn: TurnRecord): OwedRun | undefined {
  const run = owedRun(turn);
  if (!run) return undefined;
  const { agent } = turn.context;
  return { agent, conversationId, turnId, runId: run.id, notBefore: run.notBefore, suspect: isSuspect(turn) };
}
