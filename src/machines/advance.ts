import type { Command, Proposal, Report, Submit } from '../domain/commands.ts';
import { KeeperError, quote, turnNotFound } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import type { Limits } from '../domain/limits.ts';
import type { ConversationState } from '../domain/records.ts';
import type { Person } from '../domain/refs.ts';
import { Draft } from './draft.ts';
import { isHeldBy } from './owed.ts';
import { deniedSignatures, signatureOf } from './step-calls.ts';
import { turnChart } from './turn.ts';

export interface Advance {
  state: ConversationState;
  /** Empty if the command changed nothing. */
  entries: Entry[];
}

export interface Moment {
  /** By Redis's clock. */
  now: number;
  limits: Limits;
}

/** Puts one command to the machines. Pure; a refusal is thrown as a KeeperError. */
export function advance(state: ConversationState, command: Command, moment: Moment): Advance {
  const { turnId } = command;
  const draft = new Draft(state, moment.now);
  const isVisible = !('by' in command) || reaches(command.by, state);
  if (!isVisible || (command.type !== 'submit' && !state.turns.get(turnId))) {
    throw turnNotFound(state.conversationId, turnId);
  }
  const ownCall = (callId: string) => {
    if (state.calls.get(callId)?.context.turnId === turnId) return callId;
    throw new KeeperError('not_found', `Turn ${quote(turnId)} has no call ${quote(callId)}. Check both ids.`);
  };

  switch (command.type) {
    case 'submit':
      submit(draft, command, moment);
      break;
    case 'decide':
      for (const decision of command.decisions) {
        const type = decision.approved ? 'approve' : 'deny';
        draft.tellCall(ownCall(decision.callId), { ...decision, type, by: command.by });
      }
      break;
    case 'resolve': {
      const turn = draft.turn(turnId);
      const turnIsBlocked = turnChart.has(turn, 'blocked') && turn.context.callIds.includes(command.callId);
      draft.tellCall(ownCall(command.callId), { ...command, turnIsBlocked });
      break;
    }
    case 'receipt':
      draft.tellCall(ownCall(command.callId), command);
      break;
    case 'take':
    case 'lose':
      draft.tellTurn(turnId, command);
      break;
    case 'report':
      if (isHeldBy(draft.turn(turnId), command.runId)) report(draft, command, moment);
      break;
  }

  // The same write that completes a step's calls is the one that continues the turn.
  if (draft.entries.length > 0 && draft.turn(turnId).context.callIds.length > 0) {
    draft.tellTurn(turnId, { type: 'review' });
  }
  return { state: draft.state, entries: draft.entries };
}

function reaches(by: Person | undefined, { conversation }: ConversationState): boolean {
  return !conversation || by?.tenant === undefined || by.tenant === conversation.context.tenant;
}

function submit(draft: Draft, command: Submit & { turnId: string }, { now, limits }: Moment): void {
  const { turnId, agent, contentHash, by } = command;
  if (draft.turns.get(turnId)) {
    draft.tellTurn(turnId, command);
    return;
  }
  draft.conversation ??= {
    value: 'idle',
    context: { createdAt: now, owner: by?.id, tenant: by?.tenant, turnIds: [] },
  };
  draft.turns.set(turnId, {
    value: 'queued.inMailbox',
    context: {
      agent,
      contentHash,
      requester: by?.id,
      step: 0,
      callIds: [],
      denied: [],
      modelFailures: 0,
      lostRuns: 0,
    },
    spans: [],
  });
  draft.tellConversation({ ...command, limits });
}

function report(draft: Draft, { turnId, event }: Report & { turnId: string }, { now }: Moment): void {
  if ('callId' in event) {
    // No call runs while its step streams, or before all are decided.
    const turn = draft.turn(turnId);
    const isRunning = !turnChart.has(turn, 'streaming') && turn.context.callIds.includes(event.callId);
    if (isRunning) draft.tellCall(event.callId, event);
    return;
  }
  draft.tellTurn(turnId, event);
  if (event.type === 'propose' && turnChart.has(draft.turn(turnId), 'streaming')) {
    propose(draft, turnId, event.call, now);
  }
}

function propose(draft: Draft, turnId: string, proposal: Proposal, now: number): void {
  const { callId, toolName, inputHash } = proposal;
  draft.calls.set(callId, {
    value: 'proposed',
    context: { callId, turnId, toolName, proposedAt: now, inputHash, attempts: [] },
    spans: [],
  });
  const denied = deniedSignatures(draft.turn(turnId).context.denied, draft.stepCalls(turnId));
  draft.tellCall(callId, {
    ...proposal,
    type: 'propose',
    deniedBefore: denied.includes(signatureOf(proposal)),
  });
}
