import { and, or } from 'xstate';
import { ignore } from '../effects.ts';
import { cancelUnsent, revoke } from './deciding.ts';
import { ended, type Ending, facts } from './facts.ts';
import { refusals } from './refusals.ts';
import { callSetup } from './setup.ts';

// The states in which a call is sent, and in which nobody knows whether it arrived.

export const keepReceipt = ['keepReceipt', facts.receipt] as const;
const keepResolution = ['keepResolution', facts.resolved] as const;
const unknown = (lead?: string) =>
  ({ target: '#call.inDoubt.unknown', actions: ended('unknown', lead) }) as const;

/** Ends a call that is not sent (again). Doubt about an earlier attempt is never erased by that. */
function stopAs(status: Ending, lead = '') {
  return [
    {
      guard: 'mayHaveHappened',
      ...unknown(`An earlier attempt may have happened. Since then: ${lead}`.trim()),
    },
    { target: `#call.${status}`, actions: ended(status, lead) },
  ] as const;
}

function stopIf(
  guard: 'lostItsGrant' | 'lacksVotesForNewRule' | 'isPastNewRule' | 'wouldRunOtherValues',
  status: Ending,
  lead: string,
) {
  const [inDoubt, otherwise] = stopAs(status, lead);
  return [
    { ...inDoubt, guard: and([guard, 'mayHaveHappened']) },
    { ...otherwise, guard },
  ] as const;
}

const APPROVAL_RAN_OUT = 'Not run: its approval ran out before it could be sent.';

/** The intention is the write that enters `inFlight`. Nothing runs without it. */
const onDispatch = [
  ...stopIf('lostItsGrant', 'revoked', 'Not sent: the standing approval for this tool was revoked.'),
  ...stopIf(
    'lacksVotesForNewRule',
    'failed',
    'Not sent: checked again, as after an edit, it needs approvals that it lacks.',
  ),
  ...stopIf('isPastNewRule', 'expired', APPROVAL_RAN_OUT),
  ...stopIf(
    'wouldRunOtherValues',
    'failed',
    "Not sent: the tool's schema now parses this input to other values.",
  ),
  { target: '#call.dispatched.inFlight', actions: ['beginAttempt', facts.dispatched] },
] as const;

const beforeSending = {
  dispatch: onDispatch,
  withhold: stopAs('failed'),
  unauthorized: stopAs('revoked', "Not sent: the tool's authorization check refused it."),
  checkFailed: [{ guard: 'hasChecksLeft', actions: 'countFailedCheck' }, ...stopAs('failed')],
} as const;

const onSettlingReceipt = [
  { guard: 'addsNothing', ...ignore },
  { guard: 'isSuccess', target: '#call.succeeded', actions: keepReceipt },
  { guard: 'provesNoEffect', target: '#call.failed', actions: [...keepReceipt, ended('failed')] },
  { actions: keepReceipt },
] as const;

const onOutOfAttempts = [
  { guard: 'isRead', target: '#call.failed', actions: ended('failed', 'Out of attempts.') },
  { target: '#call.dispatched.lookingUp' },
] as const;

const CANCELLED_IN_FLIGHT = 'The turn was cancelled while this call was running, and it may have happened.';

export const approved = callSetup.createStateConfig({
  tags: ['toDispatch', 'timed'],
  on: {
    ...beforeSending,
    revoke,
    cancel: cancelUnsent,
    expire: {
      target: '#call.expired',
      actions: ended('expired', APPROVAL_RAN_OUT),
    },
  },
});

export const dispatched = callSetup.createStateConfig({
  initial: 'inFlight',
  on: {
    receipt: onSettlingReceipt,
    withhold: stopAs('failed'),
    cancel: stopAs('cancelled', 'The turn was cancelled between attempts.'),
    resolve: [
      { guard: 'repeatsResolution', ...ignore },
      { guard: 'sawOtherEvidence', ...refusals.otherEvidence },
      refusals.stillWorking,
    ],
  },
  states: {
    inFlight: {
      tags: 'inFlight',
      initial: 'running',
      on: {
        receipt: { guard: 'failsLatestAttempt', target: 'refused', actions: keepReceipt },
        keyConflict: {
          target: '#call.inDoubt.conflict',
          actions: ['markBroken', ended('conflict', 'The receiver holds this key for a different request:')],
        },
        cancel: [
          {
            guard: 'isRead',
            target: '#call.cancelled',
            actions: ended('cancelled', 'The turn was cancelled while this call was running.'),
          },
          { guard: 'isForced', ...unknown(CANCELLED_IN_FLIGHT) },
          { target: '.lastChance' },
        ],
      },
      states: {
        running: {
          on: { doubt: { target: '#call.dispatched.unanswered', actions: ['markBroken', facts.doubted] } },
        },
        /** Its turn is stopping, so it has this attempt and no other. */
        lastChance: {
          tags: 'timed',
          entry: 'startTimeToReport',
          on: {
            doubt: {
              target: '#call.inDoubt.unknown',
              actions: ['markBroken', ended('unknown', CANCELLED_IN_FLIGHT)],
            },
            expire: unknown(CANCELLED_IN_FLIGHT),
          },
        },
      },
    },
    refused: { always: stopAs('failed') },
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
      on: { ...beforeSending, dispatch: [{ guard: 'isOutOfAttempts', target: 'exhausted' }, ...onDispatch] },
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
          {
            target: '#call.failed',
            actions: [
              'ruleOutAttempts',
              facts.ruledOut,
              ended('failed', 'Out of attempts, and lookup confirmed that none had any effect.'),
            ],
          },
        ],
        unsure: unknown(),
        checkFailed: [{ guard: 'hasChecksLeft', actions: 'countFailedCheck' }, unknown()],
      },
    },
    /** On a person's word, so no limit on attempts applies. */
    retrying: {
      tags: 'toDispatch',
      on: { ...beforeSending, dispatch: [{ guard: 'hasReceipt', target: 'exhausted' }, ...onDispatch] },
    },
  },
});

export const inDoubt = callSetup.createStateConfig({
  tags: 'inbox',
  initial: 'unknown',
  on: {
    resolve: [
      { guard: and(['repeatsResolution', or(['sawOtherEvidence', 'mayBeResent'])]), ...ignore },
      { guard: 'sawOtherEvidence', ...refusals.otherEvidence },
      {
        guard: { type: 'resolvesAs', params: 'succeeded' },
        target: '#call.succeeded',
        actions: keepResolution,
      },
      {
        guard: { type: 'resolvesAs', params: 'failed' },
        target: '#call.failed',
        actions: [
          ...keepResolution,
          ended('failed', 'A person checked, and reported that it had no effect.'),
        ],
      },
      { guard: 'hasReceipt', ...refusals.retryAfterReceipt },
      { guard: 'turnIsNotBlocked', ...refusals.retryOutsideBlock },
      { guard: 'mayStillBeRunning', ...refusals.retryTooSoon },
      { target: '#call.dispatched.retrying', actions: keepResolution },
    ],
  },
  states: {
    unknown: { on: { receipt: onSettlingReceipt } },
    conflict: { on: { receipt: [{ guard: 'addsNothing', ...ignore }, { actions: keepReceipt }] } },
  },
});
