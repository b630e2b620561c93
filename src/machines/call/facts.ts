import { assertEvent } from 'xstate';
import type { CallFact } from '../../domain/facts.ts';
import { record } from '../effects.ts';
import { latestUnreceipted, objectionToSuccess } from './attempts.ts';
import type { CallArgs, CallEvent } from './setup.ts';
import { voteOf } from './votes.ts';

// What the call machine writes down, kept apart from when it does so.

type WithoutCallId<Each> = Each extends unknown ? Omit<Each, 'callId'> : never;

function recordCall(fact: (args: CallArgs) => WithoutCallId<CallFact>) {
  return record<CallArgs>((args) => ({ ...fact(args), callId: args.context.callId }));
}

function reasonIn(event: CallEvent): string {
  if (event.type === 'receipt') return event.result.outcome === 'failed' ? event.result.error : '';
  if (event.type === 'propose') return event.problem ?? '';
  return ('reason' in event && event.reason) || '';
}

export type Ending = 'failed' | 'unknown' | 'conflict' | 'denied' | 'expired' | 'revoked' | 'cancelled';

/** Records an outcome without an output. The model reads `lead`, and then the event's own reason. */
export const ended = (status: Ending, lead = '') =>
  recordCall(({ event }) => ({ type: `call.${status}`, reason: `${lead} ${reasonIn(event)}`.trim() }));

export const facts = {
  proposed: recordCall(({ event }) => {
    assertEvent(event, 'propose');
    const { toolName, input, inputHash, providerCallId, providerMetadata, gated, rule, summary } = event;
    return {
      type: 'call.proposed',
      toolName,
      input,
      inputHash,
      providerCallId,
      providerMetadata,
      invalid: event.problem === undefined ? undefined : true,
      gated,
      rule,
      summary,
      inputSchema: event.inputSchema,
    };
  }),
  requested: recordCall(({ context }) => ({ type: 'call.requested', deadlineMs: context.deadline })),
  edited: recordCall(({ context, event }) => {
    assertEvent(event, 'approve');
    return {
      type: 'call.edited',
      by: event.by.id,
      input: event.edit?.input ?? null,
      inputHash: context.inputHash,
    };
  }),
  voted: recordCall(({ context, event }) => {
    assertEvent(event, 'approve');
    return {
      type: 'call.voted',
      inputHash: context.inputHash,
      ...voteOf(event.by, event.always),
      reason: event.reason,
    };
  }),
  grantedVotes: record<CallArgs>(({ context: { callId, inputHash, votes } }) =>
    votes.map((vote) => ({ type: 'call.voted', callId, inputHash, ...vote })),
  ),
  approved: recordCall(({ context }) => ({
    type: 'call.approved',
    inputHash: context.inputHash,
    deadlineMs: context.deadline,
  })),
  denied: recordCall(({ event }) => {
    assertEvent(event, 'deny');
    return { type: 'call.denied', by: event.by.id, reason: event.reason };
  }),
  revoked: recordCall(({ context, event }) => {
    assertEvent(event, 'revoke');
    return {
      type: 'call.revoked',
      by: event.by.id,
      reason: `${context.answer ? 'A' : 'Not run: a'} person revoked this call. ${reasonIn(event)}`.trim(),
    };
  }),
  awaitingAnswer: recordCall(({ context }) => ({
    type: 'call.awaiting-answer',
    deadlineMs: context.deadline,
  })),
  answered: recordCall(({ event }) => {
    assertEvent(event, 'answer');
    return { type: 'call.answered', by: event.by.id, result: event.result };
  }),
  dispatched: recordCall(({ context, event }) => {
    assertEvent(event, 'dispatch');
    const { effect } = context.delivery ?? event.delivery;
    const { callId: key, attempts } = context;
    return {
      type: 'call.dispatched',
      attempt: attempts.length,
      key,
      effect,
      inputHash: event.inputHash,
      rule: event.rule,
    };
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
      attempt: latestUnreceipted(context),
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
  successDisputed: recordCall(({ context, event }) => {
    assertEvent(event, 'receipt');
    return { type: 'call.conflict', reason: objectionToSuccess(context, event) ?? '' };
  }),
};
