import { corruptRecord, turnNotFound } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import { type ConversationState, type TurnRecord, turnStatusOf } from '../domain/records.ts';
import type { TurnRef } from '../domain/refs.ts';
import type { Call, Turn } from '../domain/views.ts';
import { hasEnded } from '../engine/engine.ts';
import type { Store } from '../store/store.ts';
import { callLogOf, Transcript } from '../views/transcript.ts';

// A record says which entries are its own, and entries never change. So a view is as of its record,
// whatever is written meanwhile.

export async function readTurnRecord(store: Store, { conversationId, turnId }: TurnRef): Promise<TurnRecord> {
  const { turns } = await store.records.read(conversationId, { turnIds: [turnId], callIds: [] });
  const turn = turns.get(turnId);
  if (!turn) throw turnNotFound(conversationId, turnId);
  return turn;
}

export async function projectTurn(store: Store, ref: TurnRef, turn: TurnRecord): Promise<Turn> {
  return turnView(ref, turn, await store.journal.readSpans(ref.conversationId, turn.spans));
}

export function turnView({ conversationId, turnId }: TurnRef, turn: TurnRecord, entries: Entry[]): Turn {
  return new Transcript(conversationId, entries).turn(turnId).view(turnStatusOf(turn));
}

/** Reads only the call's own entries, and of those none that the caller has just written. */
export async function projectCall(
  store: Store,
  records: Pick<ConversationState, 'conversationId' | 'conversation' | 'turns' | 'calls'>,
  callId: string,
  written: Entry[] = [],
): Promise<Call> {
  const { conversationId } = records;
  const call = records.calls.get(callId);
  const turn = call && records.turns.get(call.context.turnId);
  if (!call || !turn)
    throw corruptRecord(conversationId, `the record of call ${callId} or of its turn is missing`);

  const until = written[0]?.index ?? Infinity;
  const spans = call.spans.map(([from, to]): [number, number] => [from, Math.min(to, until)]);
  const stored = await store.journal.readSpans(
    conversationId,
    spans.filter(([from, to]) => from < to),
  );
  return callLogOf(conversationId, callId, [...stored, ...written]).view({
    conversationId,
    turnId: call.context.turnId,
    agent: turn.context.agent,
    requester: turn.context.requester,
    tenant: records.conversation?.context.tenant,
    hasEnded: hasEnded(turn),
  });
}
