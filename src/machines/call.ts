import { and } from 'xstate';
import { facts, refusals } from './call-outcomes.ts';
import { type CallContext, type CallEvent, callSetup, type CallTag } from './call-setup.ts';
import { Chart } from './chart.ts';
import { ignore } from './effects.ts';

const approve = [{ type: 'decide', params: true }, facts.approved] as const;
const deny = [{ type: 'decide', params: false }, facts.denied] as const;
const keepReceipt = ['keepReceipt', facts.receipt] as const;
const keepResolution = ['keepResolution', facts.resolved] as const;

/** The intention is the write that enters `inFlight`. Nothing runs without it. */
const onDispatch = [
  {
    guard: and(['wouldRunOtherValues', 'mayHaveHappened']),
    target: '#call.inDoubt.unknown',
    actions: facts.unknownOnOtherValues,
  },
  { guard: 'wouldRunOtherValues', target: '#call.failed', actions: facts.failedOnOtherValues },
  { target: '#call.dispatched.inFlight', actions: ['beginAttempt', facts.dispatched] },
] as const;

/** Doubt is never erased by a later refusal. */
const onWithhold = [
  { guard: 'mayHaveHappened', target: '#call.inDoubt.unknown', actions: facts.unknownDespiteRefusal },
  { target: '#call.failed', actions: facts.failed },
] as const;

const onSettlingReceipt = [
  { guard: 'addsNothing', ...ignore },
  { guard: 'isSuccess', target: '#call.succeeded', actions: keepReceipt },
  { guard: 'provesNoEffect', target: '#call.failed', actions: [...keepReceipt, facts.failed] },
  { actions: keepReceipt },
] as const;

const onOutOfAttempts = [
  { guard: 'isRead', target: '#call.failed', actions: facts.failedOutOfAttempts },
  { target: '#call.dispatched.lookingUp' },
] as const;

const onResolveOnceSettled = [
  { guard: 'repeatsResolution', ...ignore },
  { guard: 'wasResolved', actions: refusals.alreadyResolved },
  { actions: refusals.settled },
] as const;

/** One tool call, from the model's proposal to its result. */
const machine = callSetup.createMachine({
  id: 'call',
  context: {} as CallContext,
  initial: 'proposed',
  on: {
    // A decided call never goes back to `requested`.
    approve: [
      { guard: 'sawOtherInput', actions: refusals.otherInput },
      { guard: 'repeatsDecision', ...ignore },
      { actions: refusals.alreadyDecided },
    ],
    deny: [{ guard: 'repeatsDecision', ...ignore }, { actions: refusals.alreadyDecided }],
    resolve: { actions: refusals.notSent },
    // A worker's word can cross with a receipt or a person's, and then comes too late to matter.
    propose: ignore,
    dispatch: ignore,
    withhold: ignore,
    receipt: ignore,
    doubt: ignore,
    keyConflict: ignore,
    found: ignore,
    ruledOut: ignore,
    unsure: ignore,
    checkFailed: ignore,
  },
  states: {
    proposed: {
      exit: facts.proposed,
      on: {
        propose: [
          { guard: 'isInvalid', target: 'failed', actions: facts.failed },
          { guard: 'wasDeniedBefore', target: 'denied', actions: deny },
          { guard: 'needsNoApproval', target: 'approved', actions: approve },
          { target: 'requested', actions: ['pinValues', facts.requested] },
        ],
      },
    },

    requested: {
      tags: ['inbox', 'undecided'],
      on: {
        approve: [
          { guard: 'sawOtherInput', actions: refusals.otherInput },
          { target: 'approved', actions: approve },
        ],
        deny: { target: 'denied', actions: deny },
      },
    },

    approved: { tags: 'toDispatch', on: { dispatch: onDispatch, withhold: onWithhold } },

    dispatched: {
      initial: 'inFlight',
      on: {
        receipt: onSettlingReceipt,
        withhold: onWithhold,
        resolve: [
          { guard: 'repeatsResolution', ...ignore },
          { guard: 'sawOtherAttempts', actions: refusals.otherAttempts },
          { actions: refusals.stillWorking },
        ],
      },
      states: {
        inFlight: {
          tags: 'inFlight',
          on: {
            receipt: { guard: 'failsLatestAttempt', target: 'refused', actions: keepReceipt },
            doubt: { target: 'unanswered', actions: ['markBroken', facts.doubted] },
            keyConflict: { target: '#call.inDoubt.conflict', actions: ['markBroken', facts.keyConflict] },
          },
        },
        refused: { always: onWithhold },
        /** An intention without a receipt: the crash table, for calls. */
        unanswered: {
          always: [
            { guard: 'isSafeToRedeliver', target: 'redelivering', actions: 'backOff' },
            ...onOutOfAttempts,
          ],
        },
        redelivering: {
          tags: 'toDispatch',
          // The receiver may have forgotten the key while no worker was running.
          on: { dispatch: [{ guard: 'isOutOfAttempts', target: 'exhausted' }, ...onDispatch] },
        },
        exhausted: { always: onOutOfAttempts },
        lookingUp: {
          tags: 'toLookUp',
          on: {
            found: { target: '#call.succeeded', actions: ['keepFinding', facts.finding] },
            ruledOut: [
              {
                guard: 'hasAttemptsLeft',
                target: 'redelivering',
                actions: ['ruleOutAttempts', facts.ruledOut, 'backOff'],
              },
              { target: '#call.failed', actions: ['ruleOutAttempts', facts.ruledOut, facts.failedRuledOut] },
            ],
            unsure: { target: '#call.inDoubt.unknown', actions: facts.unknown },
            checkFailed: [
              { guard: 'hasChecksLeft', actions: 'countFailedCheck' },
              { target: '#call.inDoubt.unknown', actions: facts.unknown },
            ],
          },
        },
        /** On a person's word, so no limit on attempts applies. */
        retrying: { tags: 'toDispatch', on: { dispatch: onDispatch } },
      },
    },

    inDoubt: {
      tags: ['inbox', 'inDoubt'],
      initial: 'unknown',
      on: {
        resolve: [
          { guard: and(['sawOtherAttempts', 'repeatsResolution']), ...ignore },
          { guard: 'sawOtherAttempts', actions: refusals.otherAttempts },
          {
            guard: { type: 'resolvesAs', params: 'succeeded' },
            target: 'succeeded',
            actions: keepResolution,
          },
          {
            guard: { type: 'resolvesAs', params: 'failed' },
            target: 'failed',
            actions: [...keepResolution, facts.failedByResolution],
          },
          { guard: 'hasReceipt', actions: refusals.retryAfterReceipt },
          { guard: 'turnIsNotBlocked', actions: refusals.retryOutsideBlock },
          { guard: 'mayStillBeRunning', actions: refusals.retryTooSoon },
          { target: 'dispatched.retrying', actions: keepResolution },
        ],
      },
      states: {
        unknown: { on: { receipt: onSettlingReceipt } },
        conflict: { on: { receipt: [{ guard: 'addsNothing', ...ignore }, { actions: keepReceipt }] } },
      },
    },

    succeeded: {
      tags: 'settled',
      entry: facts.succeeded,
      on: {
        resolve: onResolveOnceSettled,
        receipt: [
          { guard: 'addsNothing', ...ignore },
          {
            guard: 'disputesSuccess',
            target: 'inDoubt.conflict',
            actions: [facts.receipt, facts.successDisputed, 'keepReceipt'],
          },
          { actions: keepReceipt },
        ],
      },
    },

    failed: {
      tags: 'settled',
      on: {
        resolve: onResolveOnceSettled,
        receipt: [
          { guard: 'addsNothing', ...ignore },
          {
            guard: 'disputesFailure',
            target: 'inDoubt.conflict',
            actions: [...keepReceipt, facts.failureDisputed],
          },
          { actions: keepReceipt },
        ],
      },
    },

    denied: { tags: 'settled', on: { resolve: onResolveOnceSettled } },
  },
});

export const callChart = new Chart<CallContext, CallEvent, CallTag>(machine);
