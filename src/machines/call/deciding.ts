import { and, assertEvent } from 'xstate';
import { ignore } from '../effects.ts';
import { ended, facts } from './facts.ts';
import { refusals } from './refusals.ts';
import { type CallArgs, callSetup } from './setup.ts';
import { voteOf } from './votes.ts';

// The states in which a call waits for people.

const supersede = {
  target: '#call.denied',
  actions: ['markDenied', ended('denied', 'The user sent a new message first, so this call was superseded.')],
} as const;

export const revoke = { target: '#call.revoked', actions: ['markRevoked', facts.revoked] } as const;
export const cancelUnsent = {
  target: '#call.cancelled',
  actions: ended('cancelled', 'Not run: the turn was cancelled.'),
} as const;

const grant = {
  type: 'tellConversation',
  params: ({ context, event }: CallArgs) => {
    assertEvent(event, 'approve');
    return { type: 'grant', toolName: context.toolName, vote: voteOf(event.by) } as const;
  },
} as const;

const approve = ['markApproved', facts.approved] as const;
const onQuorum = [
  { guard: and(['hasQuorum', 'needsAnswer']), target: '#call.awaiting-answer', actions: approve },
  { guard: 'hasQuorum', target: '#call.approved', actions: approve },
] as const;

export const proposed = callSetup.createStateConfig({
  initial: 'arriving',
  states: {
    arriving: {
      exit: facts.proposed,
      on: {
        propose: [
          { guard: 'isInvalid', target: '#call.failed', actions: ended('failed') },
          {
            guard: 'wasDeniedBefore',
            target: '#call.denied',
            actions: [
              'markDenied',
              ended(
                'denied',
                'Not run: the same call was denied earlier in this turn. Do not ask for it again.',
              ),
            ],
          },
          { guard: 'needsNobody', target: '#call.approved', actions: approve },
          { guard: 'isSuperseded', ...supersede },
          { guard: 'isUngated', target: '#call.awaiting-answer' },
          { target: 'countingGrants', actions: ['castGrantedVotes', facts.grantedVotes] },
        ],
      },
    },
    countingGrants: {
      always: [...onQuorum, { target: '#call.requested', actions: ['startTimeToDecide', facts.requested] }],
    },
  },
});

export const requested = callSetup.createStateConfig({
  tags: ['inbox', 'undecided', 'timed'],
  initial: 'open',
  on: {
    approve: [
      { guard: 'repeatsVote', ...ignore },
      { guard: 'sawOtherInput', ...refusals.otherInput },
      { guard: and(['edits', 'editIsInvalid']), ...refusals.invalidEdit },
      { guard: 'edits', target: '.voting', actions: ['applyEdit', facts.edited] },
      { target: '.voting' },
    ],
    deny: { target: '#call.denied', actions: ['markDenied', facts.denied] },
    answer: { guard: 'needsAnswer', ...refusals.notApprovedYet },
    expire: {
      target: '#call.expired',
      actions: ended('expired', 'Not run: nobody approved this call in time.'),
    },
    revoke,
    supersede,
    cancel: cancelUnsent,
  },
  states: {
    open: {},
    voting: {
      entry: ['countVote', facts.voted],
      always: [{ guard: 'grants', target: 'counting', actions: grant }, { target: 'counting' }],
    },
    counting: { always: [...onQuorum, { target: 'open' }] },
  },
});

export const awaitingAnswer = callSetup.createStateConfig({
  tags: ['inbox', 'undecided', 'timed'],
  entry: ['startTimeToAnswer', facts.awaitingAnswer],
  on: {
    answer: { target: '#call.succeeded', actions: ['keepAnswer', facts.answered] },
    expire: { target: '#call.expired', actions: ended('expired', 'No answer came in time.') },
    cancel: {
      target: '#call.cancelled',
      actions: ended('cancelled', 'The turn was cancelled before an answer came.'),
    },
    revoke,
    // Once approved, the work may be under way elsewhere, as a call in flight is.
    supersede: [{ guard: 'wasApproved', ...ignore }, supersede],
  },
});
