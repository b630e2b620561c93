import { assign, setup } from 'xstate';
import type { Submit } from '../domain/commands.ts';
import { type Limits, overLimit } from '../domain/limits.ts';
import type { ConversationRecord } from '../domain/records.ts';
import { Chart } from './chart.ts';
import { effects, ignore, record, refuse } from './effects.ts';

type Context = ConversationRecord['context'];
type SubmitEvent = Submit & { turnId: string; limits: Limits };
export type ConversationEvent = SubmitEvent | { type: 'turnEnded'; turnId: string };
type SubmitArgs = { context: Context; event: SubmitEvent };

const submitted = record<SubmitArgs>(({ context, event }) => ({
  type: 'turn.submitted',
  agent: event.agent,
  input: event.input,
  context: event.context,
  requester: event.by?.id,
  tenant: context.tenant,
}));

const mailboxFull = refuse<SubmitArgs>(
  'too_large',
  ({ event }) =>
    `One more waiting turn would put this conversation ${overLimit(event.limits, 'mailboxTurns')}. ` +
    `Submit it again once some have ended.`,
);

const startFirst = {
  type: 'startTurn',
  params: ({ context }: { context: Context }) => ({ turnId: context.turnIds[0] as string }),
} as const;

/** A conversation is an actor: one turn owns it at a time, and the others wait in order. */
const machine = setup({
  types: {} as { context: Context; events: ConversationEvent },
  guards: {
    mailboxIsFull: ({ context, event }) =>
      event.type === 'submit' && context.turnIds.length > event.limits.mailboxTurns,
    othersAreWaiting: ({ context }) => context.turnIds.length > 1,
  },
  actions: {
    ...effects,
    addTurn: assign(({ context, event }) => ({ turnIds: [...context.turnIds, event.turnId] })),
    dropTurn: assign(({ context, event }) => ({
      turnIds: context.turnIds.filter((id) => id !== event.turnId),
    })),
  },
}).createMachine({
  id: 'conversation',
  context: {} as Context,
  initial: 'idle',
  states: {
    idle: {
      on: {
        submit: { target: 'busy', actions: ['addTurn', submitted, startFirst] },
        turnEnded: ignore,
      },
    },
    busy: {
      on: {
        submit: [{ guard: 'mailboxIsFull', actions: mailboxFull }, { actions: ['addTurn', submitted] }],
        turnEnded: [
          { guard: 'othersAreWaiting', actions: ['dropTurn', startFirst] },
          { target: 'idle', actions: 'dropTurn' },
        ],
      },
    },
  },
});

export const conversationChart = new Chart<Context, ConversationEvent>(machine);
