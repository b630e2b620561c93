import { assertEvent, assign, setup } from 'xstate';
import type { CallReport, Decision, Proposal, Receipt, Resolve } from '../domain/commands.ts';
import type { Fact } from '../domain/facts.ts';
import type { CallRecord } from '../domain/records.ts';
import type { Person } from '../domain/refs.ts';
import { DEFAULT_BACKOFF_MS, pauseAfter } from '../domain/retry.ts';
import * as attempts from './attempts.ts';
import { effects } from './effects.ts';

// The vocabulary of the call machine: its events, guards and changes of context.

export type CallContext = CallRecord['context'];

export type CallEvent = { now: number } & (
  | ({ type: 'propose'; deniedBefore: boolean } & Proposal)
  | ({ type: 'approve' | 'deny'; by: Person } & Decision)
  | (Resolve & { turnIsBlocked: boolean })
  | Receipt
  | CallReport
);

export type CallTag =
  /** Someone has to act on it. */
  'inbox' | 'undecided' | 'toDispatch' | 'inFlight' | 'toLookUp' | 'inDoubt' | 'settled';

/** How often a `lookup` may throw before the call is given up as unknown. */
const CHECK_TRIES = 3;

const backoffOf = (context: CallContext) => context.delivery?.backoffMs ?? DEFAULT_BACKOFF_MS;

export const callSetup = setup({
  types: {} as { context: CallContext; events: CallEvent; tags: CallTag },
  guards: {
    isInvalid: ({ event }) => event.type === 'propose' && event.gate.kind === 'invalid',
    wasDeniedBefore: ({ event }) => event.type === 'propose' && event.deniedBefore,
    needsNoApproval: ({ event }) => event.type === 'propose' && event.gate.kind === 'open',

    sawOtherInput: ({ context, event }) =>
      'inputHash' in event && event.inputHash !== undefined && event.inputHash !== context.inputHash,
    repeatsDecision: ({ context, event }) =>
      'approved' in event && event.approved === context.decision?.approved,
    wouldRunOtherValues: ({ context, event }) =>
      event.type === 'dispatch' &&
      (event.inputHash !== context.inputHash ||
        event.parsedHash !== (context.parsedHash ?? event.parsedHash)),

    isRead: ({ context }) => attempts.isRead(context),
    mayHaveHappened: ({ context }) => attempts.mayHaveHappened(context),
    hasAttemptsLeft: ({ context, event }) => attempts.hasAttemptsLeft(context, event.now),
    isOutOfAttempts: ({ context, event }) => !attempts.hasAttemptsLeft(context, event.now),
    isSafeToRedeliver: ({ context, event }) =>
      context.delivery?.effect !== 'once' && attempts.hasAttemptsLeft(context, event.now),
    hasChecksLeft: ({ context }) => (context.failedChecks ?? 0) + 1 < CHECK_TRIES,

    addsNothing: ({ context, event }) => event.type === 'receipt' && attempts.addsNothing(context, event),
    isSuccess: ({ event }) => event.type === 'receipt' && event.result.outcome === 'succeeded',
    provesNoEffect: ({ context, event }) =>
      event.type === 'receipt' && attempts.provesNoEffect(context, event),
    failsLatestAttempt: ({ context, event }) =>
      event.type === 'receipt' &&
      !attempts.addsNothing(context, event) &&
      event.result.outcome === 'failed' &&
      event.attempt === context.attempts.length,
    disputesSuccess: ({ context, event }) =>
      event.type === 'receipt' && attempts.objectionToSuccess(context, event) !== undefined,
    disputesFailure: ({ context, event }) =>
      event.type === 'receipt' && event.result.outcome === 'succeeded' && !attempts.isRead(context),

    sawOtherAttempts: ({ context, event }) =>
      event.type === 'resolve' && event.attempts !== context.attempts.length,
    repeatsResolution: ({ context: { resolution }, event }) =>
      event.type === 'resolve' &&
      event.outcome === resolution?.outcome &&
      event.attempts === resolution.attempts,
    wasResolved: ({ context: { resolution } }) => resolution !== undefined && resolution.outcome !== 'retry',
    resolvesAs: ({ event }, outcome: Resolve['outcome']) =>
      event.type === 'resolve' && event.outcome === outcome,
    hasReceipt: ({ context }) => attempts.hasReceipt(context),
    turnIsNotBlocked: ({ event }) => event.type === 'resolve' && !event.turnIsBlocked,
    mayStillBeRunning: ({ context, event }) => attempts.mayStillBeRunning(context, event.now),
  },
  actions: {
    ...effects,
    pinValues: assign(({ event }) =>
      event.type === 'propose' && event.gate.kind === 'approval' ? { parsedHash: event.gate.parsedHash } : {},
    ),
    decide: assign(({ event }, approved: boolean) => ({
      decision: { approved, by: 'by' in event ? [event.by.id] : [] },
    })),
    beginAttempt: assign(({ context, event }) => {
      assertEvent(event, 'dispatch');
      const delivery = context.delivery ?? event.delivery;
      return {
        delivery,
        // A key must never be sent with two bodies. A read that nobody approved may vary.
        parsedHash: delivery.effect === 'read' ? context.parsedHash : event.parsedHash,
        attempts: [...context.attempts, { at: event.now, outcome: 'silent' as const }],
        failedChecks: undefined,
        notBefore: undefined,
      };
    }),
    markBroken: assign(({ context, event }) =>
      event.type === 'doubt' && event.cause !== 'threw'
        ? {}
        : { attempts: attempts.withOutcome(context, context.attempts.length, { outcome: 'broke' }) },
    ),
    // A dead worker says nothing about the receiver's health, so its call is redelivered at once.
    backOff: assign(({ context, event }) =>
      event.type === 'doubt' && event.cause === 'runLost'
        ? {}
        : { notBefore: event.now + pauseAfter(context.attempts.length, backoffOf(context)) },
    ),
    countFailedCheck: assign(({ context, event }) => {
      const failedChecks = (context.failedChecks ?? 0) + 1;
      return { failedChecks, notBefore: event.now + pauseAfter(failedChecks, backoffOf(context)) };
    }),
    keepReceipt: assign(({ context, event }) => {
      assertEvent(event, 'receipt');
      return { attempts: attempts.withReceipt(context, event) };
    }),
    keepFinding: assign(({ context, event }) => {
      assertEvent(event, 'found');
      const finding = { outcome: 'found', outputHash: event.result.outputHash } as const;
      return { attempts: attempts.withOutcome(context, context.attempts.length, finding) };
    }),
    ruleOutAttempts: assign(({ context }) => ({ attempts: attempts.allRuledOut(context) })),
    keepResolution: assign(({ event }) => {
      assertEvent(event, 'resolve');
      const resolution = { by: event.by.id, outcome: event.outcome, attempts: event.attempts };
      return { resolution, failedChecks: undefined, notBefore: undefined };
    }),
  },
});

export interface CallArgs {
  context: CallContext;
  event: CallEvent;
}

type WithoutCallId<Each> = Each extends { callId: string } ? Omit<Each, 'callId'> : never;

/** Records a fact about this call. */
export function recordCall(fact: (args: CallArgs) => WithoutCallId<Fact>) {
  const params = (args: CallArgs): Fact => ({ ...fact(args), callId: args.context.callId });
  return { type: 'record', params } as const;
}
