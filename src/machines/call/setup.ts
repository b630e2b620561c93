import { assertEvent, assign, setup } from 'xstate';
import type { Vote } from '../../domain/approval.ts';
import type { Answer, Decision, Proposal, Receipt, Resolve, Revoke } from '../../domain/commands.ts';
import { mayApprove, mayDecide } from '../../domain/deciders.ts';
import type { CallRecord } from '../../domain/records.ts';
import type { Person } from '../../domain/refs.ts';
import { DEFAULT_BACKOFF_MS, pauseAfter } from '../../domain/retry.ts';
import { effects, type WordToCalls } from '../effects.ts';
import * as attempts from './attempts.ts';
import * as votes from './votes.ts';

// The vocabulary of the call machine: its events, guards and changes of context.

export type CallContext = CallRecord['context'];

export type CallSignal =
  | ({ type: 'propose'; deniedBefore: boolean; revokedBefore: boolean; superseded: boolean } & Proposal)
  /** Goes before each of a person's commands, and refuses those who may not give it. */
  | { type: 'admit'; by: Person; approves?: boolean; always?: boolean }
  | ({ type: 'approve' | 'deny'; by: Person } & Decision)
  | Revoke
  | Answer
  | (Resolve & { turnIsBlocked: boolean })
  | { type: 'expire' }
  | Receipt
  | WordToCalls;

export type CallEvent = CallSignal & {
  now: number;
  requester: string | undefined;
  /** The standing `always` votes for this agent's tool in this conversation. */
  grants: Vote[];
};

export interface CallArgs {
  context: CallContext;
  event: CallEvent;
}

export type CallTag =
  | 'inbox' // someone has to act on it
  | 'undecided' // no call of its step runs yet
  | 'timed' // its deadline counts
  | 'toDispatch'
  | 'inFlight'
  | 'toLookUp'
  | 'settled';

/** How often a `lookup` or an `authorize` may throw before it is given up. */
const CHECK_TRIES = 3;

const backoffOf = (context: CallContext) => context.delivery?.backoffMs ?? DEFAULT_BACKOFF_MS;

const after = (now: number, ms: number | undefined) => (ms === undefined ? undefined : now + Math.ceil(ms));

export const callSetup = setup({
  types: {} as { context: CallContext; events: CallEvent; tags: CallTag },
  guards: {
    isInvalid: ({ event }) => event.type === 'propose' && event.problem !== undefined,
    wasDeniedBefore: ({ event }) => event.type === 'propose' && event.deniedBefore,
    needsNobody: ({ context, event }) => event.type === 'propose' && !event.gated && !context.answer,
    isUngated: ({ event }) => event.type === 'propose' && !event.gated,
    isSuperseded: ({ event }) => event.type === 'propose' && event.superseded,
    needsAnswer: ({ context }) => context.answer !== undefined,

    lacksRole: ({ context, event }) =>
      event.type === 'admit' && !mayDecide({ rule: context.rule, requester: event.requester }, event.by),
    approvesOwnCall: ({ context, event }) =>
      event.type === 'admit' &&
      event.approves === true &&
      !mayApprove({ rule: context.rule, requester: event.requester }, event.by),
    mayNotGrant: ({ context, event }) =>
      event.type === 'admit' && event.always === true && !context.rule?.allowAlways,

    repeatsVote: ({ context, event }) => event.type === 'approve' && votes.isRepeat(context, event),
    sawOtherInput: ({ context, event }) =>
      event.type === 'approve' &&
      (event.inputHash === undefined
        ? context.originalHash !== undefined
        : event.inputHash !== context.inputHash),
    edits: ({ context, event }) => event.type === 'approve' && votes.isEdit(context, event),
    editIsInvalid: ({ event }) => event.type === 'approve' && event.edit?.problem !== undefined,
    grants: ({ event }) => event.type === 'approve' && event.always === true,
    hasQuorum: ({ context, event }) => votes.satisfy(context.votes, context.rule, event),
    wasApproved: ({ context }) => context.decision === 'approved',
    wasDenied: ({ context }) => context.decision === 'denied',
    wasAnswered: ({ context }) => context.answer?.outputHash !== undefined,
    repeatsAnswer: ({ context, event }) =>
      event.type === 'answer' && event.result.outputHash === context.answer?.outputHash,

    lostItsGrant: ({ context, event }) =>
      context.votes.some(({ granted }) => granted) && !votes.satisfy(context.votes, context.rule, event),
    isPastNewRule: ({ context: { approvedAt = 0 }, event }) =>
      event.type === 'dispatch' && event.now >= approvedAt + (event.rule?.validForMs ?? Infinity),
    lacksVotesForNewRule: ({ context, event }) =>
      event.type === 'dispatch' &&
      event.rule !== undefined &&
      !votes.satisfy(context.votes, event.rule, event),
    wasSent: ({ context }) => context.attempts.length > 0,
    isForced: ({ event }) => event.type === 'cancel' && event.force === true,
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

    sawOtherEvidence: ({ context: { attempts: made, receipts = 0 }, event }) =>
      event.type === 'resolve' &&
      (event.attempts !== made.length || (event.receipts ?? receipts) !== receipts),
    repeatsResolution: ({ context: { resolution }, event }) =>
      event.type === 'resolve' &&
      event.outcome === resolution?.outcome &&
      event.attempts === resolution.attempts &&
      event.result?.outputHash === resolution.outputHash,
    // Without the receipts that they saw, a person's second word cannot be told from their first, sent again.
    mayBeResent: ({ context: { resolution }, event }) =>
      event.type === 'resolve' &&
      event.receipts === undefined &&
      event.outcome !== 'retry' &&
      event.by.id === resolution?.by,
    wasResolved: ({ context: { resolution } }) => resolution !== undefined && resolution.outcome !== 'retry',
    resolvesAs: ({ event }, outcome: Resolve['outcome']) =>
      event.type === 'resolve' && event.outcome === outcome,
    hasReceipt: ({ context }) => attempts.hasReceipt(context),
    turnIsNotBlocked: ({ event }) => event.type === 'resolve' && !event.turnIsBlocked,
    mayStillBeRunning: ({ context, event }) => attempts.mayStillBeRunning(context, event.now),
  },
  actions: {
    ...effects,
    // What a person has revoked does not come back on a standing approval.
    castGrantedVotes: assign(({ context, event }) =>
      event.type === 'propose' && event.revokedBefore ? {} : { votes: votes.granted(context.rule, event) },
    ),
    startTimeToDecide: assign(({ context, event }) => ({
      deadline: after(event.now, context.rule?.expiresInMs),
    })),
    startTimeToAnswer: assign(({ context, event }) => ({
      deadline: after(event.now, context.answer?.withinMs),
    })),
    startTimeToReport: assign(({ context }) => ({ deadline: attempts.timeoutAt(context) })),
    applyEdit: assign(({ context, event }) => {
      assertEvent(event, 'approve');
      return {
        inputHash: event.edit?.inputHash ?? '',
        parsedHash: undefined,
        originalHash: context.originalHash ?? context.inputHash,
        votes: [],
      };
    }),
    countVote: assign(({ context, event }) => {
      assertEvent(event, 'approve');
      return {
        votes: [
          ...context.votes.filter(({ by }) => by !== event.by.id),
          votes.voteOf(event.by, event.always),
        ],
      };
    }),
    markApproved: assign(({ context, event }) => {
      if (context.votes.length === 0) return { decision: 'approved' as const };
      return {
        decision: 'approved' as const,
        approvedAt: event.now,
        votes: votes.standing(context.votes, context.rule, event),
        deadline: context.answer ? undefined : after(event.now, context.rule?.validForMs),
      };
    }),
    markDenied: assign(({ context, event }) => {
      const stoppedBy = event.type === 'deny' ? event.by.id : undefined;
      return {
        decision: 'denied' as const,
        stoppedBy,
        votes: context.votes.filter(({ by }) => by !== stoppedBy),
      };
    }),
    markRevoked: assign(({ event }) => ({ stoppedBy: event.type === 'revoke' ? event.by.id : undefined })),
    keepAnswer: assign(({ event }) => {
      assertEvent(event, 'answer');
      return { answer: { outputHash: event.result.outputHash } };
    }),
    beginAttempt: assign(({ context, event }) => {
      assertEvent(event, 'dispatch');
      const delivery = context.delivery ?? event.delivery;
      return {
        delivery,
        // A key must never be sent with two bodies. A read that nobody approved may vary.
        parsedHash: delivery.effect === 'read' ? context.parsedHash : event.parsedHash,
        rule: event.rule ?? context.rule,
        deadline: undefined,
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
      return { attempts: attempts.withReceipt(context, event), receipts: (context.receipts ?? 0) + 1 };
    }),
    keepFinding: assign(({ context, event }) => {
      assertEvent(event, 'found');
      const finding = { outcome: 'found', outputHash: event.result.outputHash } as const;
      return {
        attempts: attempts.withOutcome(context, attempts.latestUnreceipted(context), finding),
        receipts: (context.receipts ?? 0) + 1,
      };
    }),
    ruleOutAttempts: assign(({ context }) => ({ attempts: attempts.allRuledOut(context) })),
    keepResolution: assign(({ event }) => {
      assertEvent(event, 'resolve');
      const resolution = {
        by: event.by.id,
        outcome: event.outcome,
        attempts: event.attempts,
        outputHash: event.result?.outputHash,
      };
      return { resolution, failedChecks: undefined, notBefore: undefined };
    }),
  },
});
