import type { StepResult } from '../../domain/facts.ts';
import { type CallRecord, callStatusOf } from '../../domain/records.ts';
import { receiptedOutputHash } from '../call/attempts.ts';
import { callChart } from '../call/machine.ts';
import type { CallTag } from '../call/setup.ts';

// What a turn needs to know of its current step's calls, taken together.

type Calls = readonly CallRecord[];

export const anyCall = (calls: Calls, tag: CallTag) => calls.some((call) => callChart.has(call, tag));

export const allSettled = (calls: Calls) => calls.every((call) => callChart.has(call, 'settled'));

/** When a worker next has something to do for this call: 0 for at once, Infinity for never. */
export function workAt(call: CallRecord): number {
  if (callChart.has(call, 'inFlight')) return 0;
  const isOwed = callChart.has(call, 'toDispatch') || callChart.has(call, 'toLookUp');
  return isOwed ? (call.context.notBefore ?? 0) : Infinity;
}

/** When the turn can next move without a person. Once every call is settled, the next model step is due. */
export function nextWorkAt(calls: Calls): number {
  return allSettled(calls) ? 0 : Math.min(...calls.map(workAt));
}

export function deadlineOf(call: CallRecord): number {
  return (callChart.has(call, 'timed') ? call.context.deadline : undefined) ?? Infinity;
}

/** Equal for two calls of one tool with one input that came to the same. */
export const signatureOf = (status: string, toolName: string, inputHash: string) =>
  `${status} ${inputHash} ${toolName}`;

/** Adds the calls that were denied, or that a person revoked, each by its input before and after any edit. */
export function refusedSignatures(earlier: string[], calls: Calls): string[] {
  const refused = calls.filter(({ value, context }) => value === 'denied' || context.stoppedBy !== undefined);
  if (refused.length === 0) return earlier;
  const signatures = refused.flatMap(
    ({ value, context: { toolName, inputHash, originalHash = inputHash } }) =>
      [inputHash, originalHash].map((hash) => signatureOf(value, toolName, hash)),
  );
  return [...new Set([...earlier, ...signatures])];
}

export function resultsOf(calls: Calls): StepResult[] {
  return calls.map((call) => ({
    callId: call.context.callId,
    status: callStatusOf(call),
    outputHash: receiptedOutputHash(call.context),
  }));
}
