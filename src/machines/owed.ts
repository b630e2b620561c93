import type { Command } from '../domain/commands.ts';
import type { CallRecord, ConversationState, RecordIds, TurnRecord } from '../domain/records.ts';
import { callChart } from './call.ts';
import { workAt } from './step-calls.ts';
import { turnChart } from './turn.ts';
import { LOSSES_UNTIL_SUSPECT } from './turn-setup.ts';

// Work is derived from state and never remembered, so recovery is the normal path.

export type Task =
  { kind: 'step'; step: number } | { kind: 'dispatch' | 'lookup'; call: CallRecord; notBefore: number };

export function isHeldBy(turn: TurnRecord, runId: string): boolean {
  return turnChart.has(turn, 'held') && turn.context.run?.id === runId;
}

export const isSuspect = (turn: TurnRecord) => turn.context.lostRuns >= LOSSES_UNTIL_SUSPECT;
export const hasEnded = (turn: TurnRecord) => turnChart.has(turn, 'ended');
export const isAtRest = (turn: TurnRecord) => hasEnded(turn) || turnChart.has(turn, 'parked');
export const needsSomeone = (call: CallRecord) => callChart.has(call, 'inbox');

/** The run that a job has yet to take, if one is owed. */
export function owedRun(turn: TurnRecord): TurnRecord['context']['run'] {
  return turnChart.has(turn, 'owed') ? turn.context.run : undefined;
}

/** What the run that holds this turn has to do, beside the calls in flight. */
export function owedTasks(state: ConversationState, turn: TurnRecord): Task[] {
  if (turnChart.has(turn, 'streaming')) return [{ kind: 'step', step: turn.context.step }];
  return turn.context.callIds.flatMap((callId): Task[] => {
    const call = state.calls.get(callId);
    if (!call) return [];
    if (callChart.has(call, 'toDispatch')) return [{ kind: 'dispatch', call, notBefore: workAt(call) }];
    return callChart.has(call, 'toLookUp') ? [{ kind: 'lookup', call, notBefore: workAt(call) }] : [];
  });
}

/** The records that any command may touch: the owning turn, its step's calls, and the turn that is next. */
export function workingSet({ conversation, turns }: ConversationState): RecordIds {
  const turnIds = conversation?.context.turnIds.slice(0, 2) ?? [];
  return { turnIds, callIds: turnIds.flatMap((turnId) => turns.get(turnId)?.context.callIds ?? []) };
}

/** The records that a command names, beside the working set. */
export function namedBy(command: Command): RecordIds {
  const turnIds = [command.turnId];
  if (command.type === 'decide') return { turnIds, callIds: command.decisions.map(({ callId }) => callId) };
  return { turnIds, callIds: 'callId' in command ? [command.callId] : [] };
}

/** An intention has half its timeout to be stored in, and never less than this. */
const LEAST_TIME_TO_STORE_MS = 1000;

/** When a change would have to be judged again: an intention that lands late would spend an attempt unsent. */
export function validUntil(before: ConversationState, after: ConversationState): number {
  let until = Infinity;
  for (const [callId, call] of after.calls) {
    const begun = call?.context.attempts[before.calls.get(callId)?.context.attempts.length ?? 0];
    if (!begun) continue;
    const timeoutMs = call.context.delivery?.timeoutMs ?? 0;
    until = Math.min(until, begun.at + Math.max(Math.floor(timeoutMs / 2), LEAST_TIME_TO_STORE_MS));
  }
  return until;
}
