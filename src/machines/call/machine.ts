import { and, not } from 'xstate';
import { Chart } from '../chart.ts';
import { ignore } from '../effects.ts';
import { awaitingAnswer, proposed, requested } from './deciding.ts';
import { approved, dispatched, inDoubt, keepReceipt } from './delivering.ts';
import { ended, facts } from './facts.ts';
import { refusals } from './refusals.ts';
import { type CallContext, type CallEvent, callSetup, type CallTag } from './setup.ts';

const onResolveOnceSettled = [
  { guard: 'repeatsResolution', ...ignore },
  { guard: 'wasResolved', ...refusals.alreadyResolved },
  refusals.settled,
] as const;

/** Settled, and taken to have had no effect. A receipt that says otherwise brings it back to a person. */
const withoutEffect = {
  resolve: onResolveOnceSettled,
  receipt: [
    { guard: 'addsNothing', ...ignore },
    {
      guard: 'disputesFailure',
      target: '#call.inDoubt.conflict',
      actions: [
        ...keepReceipt,
        ended('conflict', 'The call was taken to have had no effect, but an attempt succeeded.'),
      ],
    },
    { actions: keepReceipt },
  ],
} as const;

/** Settled by something other than a decision, which whoever comes later is told of. */
function overtaken(refusal: (typeof refusals)['expired']) {
  return callSetup.createStateConfig({
    tags: 'settled',
    on: {
      ...withoutEffect,
      approve: [{ guard: 'repeatsVote', ...ignore }, refusal],
      deny: refusal,
      answer: refusal,
    },
  });
}

/** One tool call, from the model's proposal to its result. */
const machine = callSetup.createMachine({
  id: 'call',
  context: {} as CallContext,
  initial: 'proposed',
  on: {
    admit: [
      { guard: 'lacksRole', ...refusals.lacksRole },
      { guard: 'approvesOwnCall', ...refusals.ownCall },
      { guard: 'mayNotGrant', ...refusals.mayNotGrant },
      ignore,
    ],
    // A decided call never goes back to `requested`.
    approve: [
      { guard: 'repeatsVote', ...ignore },
      { guard: 'sawOtherInput', ...refusals.otherInput },
      { guard: and(['wasApproved', not('edits'), not('grants')]), ...ignore },
      refusals.alreadyDecided,
    ],
    deny: [{ guard: 'wasDenied', ...ignore }, refusals.alreadyDecided],
    // A revoke that is not refused promises that the call never runs.
    revoke: [
      { guard: 'wasSent', ...refusals.alreadySent },
      { guard: 'wasAnswered', ...refusals.alreadySent },
      ignore,
    ],
    answer: [
      { guard: 'repeatsAnswer', ...ignore },
      { guard: 'wasAnswered', ...refusals.alreadyAnswered },
      { guard: 'needsAnswer', ...refusals.alreadyDecided },
      refusals.takesNoAnswer,
    ],
    resolve: refusals.notSent,
    // The word of a worker or of the turn can cross with another's, and then comes too late to matter.
    propose: ignore,
    expire: ignore,
    cancel: ignore,
    supersede: ignore,
    dispatch: ignore,
    withhold: ignore,
    unauthorized: ignore,
    receipt: ignore,
    doubt: ignore,
    keyConflict: ignore,
    found: ignore,
    ruledOut: ignore,
    unsure: ignore,
    checkFailed: ignore,
  },
  states: {
    proposed,
    requested,
    'awaiting-answer': awaitingAnswer,
    approved,
    dispatched,
    inDoubt,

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
    failed: { tags: 'settled', on: withoutEffect },
    denied: { tags: 'settled', on: { resolve: onResolveOnceSettled } },
    expired: overtaken(refusals.expired),
    revoked: overtaken(refusals.revoked),
    cancelled: overtaken(refusals.cancelled),
  },
});

export const callChart = new Chart<CallContext, CallEvent, CallTag>(machine);
