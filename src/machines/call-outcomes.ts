import { assertEvent } from 'xstate';
import { quote } from '../domain/errors.ts';
import { objectionToSuccess } from './attempts.ts';
import { type CallArgs, type CallEvent, recordCall } from './call-setup.ts';
import { refuse } from './effects.ts';

// What the call machine writes down and what it tells a caller, kept apart from when it does so.

function reasonIn(event: CallEvent): string {
  if (event.type === 'receipt') return event.result.outcome === 'failed' ? event.result.error : '';
  if (event.type === 'propose') return event.gate.kind === 'invalid' ? event.gate.reason : '';
  return ('reason' in event && event.reason) || '';
}

const because = (type: 'call.failed' | 'call.unknown' | 'call.conflict', lead = '') =>
  recordCall(({ event }) => ({ type, reason: `${lead} ${reasonIn(event)}`.trim() }));

const decider = (event: CallEvent) =>
  event.type === 'approve' || event.type === 'deny' ? { by: event.by.id, reason: event.reason } : {};

const OTHER_VALUES =
  "Not sent: the tool's schema now parses this input to other values than those first accepted.";

export const facts = {
  proposed: recordCall(({ event }) => {
    assertEvent(event, 'propose');
    const { toolName, input, inputHash, providerCallId, providerMetadata } = event;
    return { type: 'call.proposed', toolName, input, inputHash, providerCallId, providerMetadata };
  }),
  requested: recordCall(() => ({ type: 'call.requested' })),
  approved: recordCall(({ context, event }) => ({
    type: 'call.approved',
    inputHash: context.inputHash,
    ...decider(event),
  })),
  denied: recordCall(({ event }) => ({ type: 'call.denied', ...decider(event) })),
  dispatched: recordCall(({ context, event }) => {
    assertEvent(event, 'dispatch');
    const { effect } = context.delivery ?? event.delivery;
    const { callId: key, attempts } = context;
    return { type: 'call.dispatched', attempt: attempts.length, key, effect, inputHash: event.inputHash };
  }),
  doubted: recordCall(({ context, event }) => ({
    type: 'call.doubted',
    attempt: context.attempts.length,
    reason: reasonIn(event),
  })),
  receipt: recordCall(({ context, event }) => {
    assertEvent(event, 'receipt');
    return {
      type: 'call.receipt',
      attempt: event.attempt,
      key: context.callId,
      from: 'run',
      result: event.result,
    };
  }),
  finding: recordCall(({ context, event }) => {
    assertEvent(event, 'found');
    const result = { outcome: 'succeeded', ...event.result } as const;
    return {
      type: 'call.receipt',
      attempt: context.attempts.length,
      key: context.callId,
      from: 'lookup',
      result,
    };
  }),
  ruledOut: recordCall(() => ({ type: 'call.ruled-out' })),
  resolved: recordCall(({ event }) => {
    assertEvent(event, 'resolve');
    const { by, outcome, result, reason } = event;
    return { type: 'call.resolved', by: by.id, outcome, result, reason };
  }),

  succeeded: recordCall(() => ({ type: 'call.succeeded' })),
  failed: because('call.failed'),
  failedOutOfAttempts: because('call.failed', 'Out of attempts.'),
  failedRuledOut: because('call.failed', 'Out of attempts, and lookup confirmed that none had any effect.'),
  failedByResolution: because('call.failed', 'A person checked, and reported that it had no effect.'),
  failedOnOtherValues: because('call.failed', OTHER_VALUES),
  unknown: because('call.unknown'),
  unknownDespiteRefusal: because('call.unknown', 'An earlier attempt may have happened. The latest did not:'),
  unknownOnOtherValues: because('call.unknown', `An earlier attempt may have happened. ${OTHER_VALUES}`),
  keyConflict: because('call.conflict', 'The receiver holds this key for a different request:'),
  failureDisputed: because('call.conflict', 'The call was taken to have failed, but an attempt succeeded.'),
  successDisputed: recordCall(({ context, event }) => {
    assertEvent(event, 'receipt');
    return { type: 'call.conflict', reason: objectionToSuccess(context, event) ?? '' };
  }),
};

function howItWasDecided({ context: { decision } }: CallArgs): string {
  if (!decision) return 'This call was never open to a decision: its tool or its input was not valid.';
  const verdict = decision.approved ? 'approved' : 'denied';
  const who = decision.by.length > 0 ? `by ${decision.by.map(quote).join(', ')}` : 'without asking';
  return `This call was already ${verdict} ${who}, and the first decision stands.`;
}

export const refusals = {
  otherInput: refuse<CallArgs>(
    'stale',
    "This inputHash is not the call's. Read the call again, then decide.",
  ),
  alreadyDecided: refuse('already_decided', howItWasDecided),
  otherAttempts: refuse<CallArgs>(
    'stale',
    ({ context }) => `The call has had ${context.attempts.length} attempts. Read it again, then resolve it.`,
  ),
  alreadyResolved: refuse<CallArgs>(
    'already_decided',
    ({ context: { resolution } }) =>
      `This call was already resolved as ${resolution?.outcome} by ${quote(resolution?.by ?? '')}.`,
  ),
  notSent: refuse<CallArgs>('stale', 'This call has not been sent, so there is nothing to resolve.'),
  stillWorking: refuse<CallArgs>('busy', 'A worker is still on this call. Resolve it once it is unknown.'),
  settled: refuse<CallArgs>('too_late', 'This call is settled, so there is nothing to resolve.'),
  retryAfterReceipt: refuse<CallArgs>(
    'too_late',
    "This call has a receipt, so it is never sent again. Resolve it as 'succeeded' or 'failed'.",
  ),
  retryOutsideBlock: refuse<CallArgs>(
    'too_late',
    "Only a blocked turn can retry a call. Wait until it is blocked, or resolve as 'succeeded' or 'failed'.",
  ),
  retryTooSoon: refuse<CallArgs>(
    'busy',
    "An attempt may still be running. Retry once the tool's timeout has passed.",
  ),
};
