import { corruptRecord, turnNotFound } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import { type Spans, type TurnRecord, turnStatusOf } from '../domain/records.ts';
import type { CallRef, TurnRef } from '../domain/refs.ts';
import { isoTime } from '../domain/time.ts';
import type { Call, Conversation, Turn } from '../domain/views.ts';
import { hasEnded, waitOf } from '../engine/engine.ts';
import { type Present, readPresent } from '../engine/present.ts';
import type { Store } from '../store/store.ts';
import { callLogOf, Transcript } from '../views/transcript.ts';
import { inWords } from '../views/waiting.ts';

// A record says which entries are its own, and entries never change. So a view is as of its record,
// whatever is written meanwhile.

export function readTurn(store: Store, { conversationId, turnId }: TurnRef): Promise<Present> {
  return readPresent(store, conversationId, { turnIds: [turnId], callIds: [] });
}

export function readCall(store: Store, { conversationId, turnId, callId }: CallRef): Promise<Present> {
  return readPresent(store, conversationId, { turnIds: [turnId], callIds: [callId] });
}

export async function readConversation(
  store: Store,
  conversationId: string,
): Promise<Conversation | undefined> {
  const { conversation, updatedAt } = await store.records.read(conversationId, { turnIds: [], callIds: [] });
  if (!conversation) return undefined;
  const { owner, tenant, createdAt } = conversation.context;
  return {
    conversationId,
    owner,
    tenant,
    createdAt: isoTime(createdAt),
    updatedAt: isoTime(updatedAt ?? createdAt),
  };
}

export function turnIn({ state }: Present, turnId: string): TurnRecord {
  const turn = state.turns.get(turnId);
  if (!turn) throw turnNotFound(state.conversationId, turnId);
  return turn;
}

export async function projectTurn(store: Store, present: Present, turnId: string): Promise<Turn> {
  const turn = turnIn(present, turnId);
  const wait = waitOf(present.state, turn, store.clock.now());
  const [entries, isServed] = await Promise.all([
    entriesIn(store, present, turn.spans),
    // Not knowing this is no reason to fail a write that has been stored.
    wait?.on !== 'worker' || store.roster.isServed(turn.context.agent).catch(() => true),
  ]);
  const view = new Transcript(present.state.conversationId, entries).turn(turnId).view(turnStatusOf(turn));
  if (wait) view.waitingOn = inWords(wait, view, isServed);
  return view;
}

export async function projectCall(store: Store, present: Present, callId: string): Promise<Call> {
  return (await foldCall(store, present, callId)).view;
}

export async function projectCallWithSchema(store: Store, present: Present, callId: string) {
  const { view, proposal, schemaHash } = await foldCall(store, present, callId);
  const inputSchema = schemaHash === undefined ? proposal.inputSchema : await store.schemas.read(schemaHash);
  return { ...view, inputSchema };
}

async function foldCall(store: Store, present: Present, callId: string) {
  const { conversationId, conversation, turns, calls } = present.state;
  const call = calls.get(callId);
  const turn = call && turns.get(call.context.turnId);
  if (!call || !turn)
    throw corruptRecord(conversationId, `the record of call ${callId} or of its turn is missing`);
  const log = callLogOf(conversationId, callId, await entriesIn(store, present, call.spans));
  const view = log.view({
    conversationId,
    turnId: call.context.turnId,
    agent: turn.context.agent,
    requester: turn.context.requester,
    tenant: conversation?.context.tenant,
    hasEnded: hasEnded(turn),
  });
  return { view, proposal: log.proposal, schemaHash: call.context.schemaHash };
}

/** Reads only what the caller does not already hold. */
async function entriesIn(
  store: Store,
  { state, entries, isProjected }: Present,
  spans: Spans,
): Promise<Entry[]> {
  const until = entries[0]?.index ?? Infinity;
  const earlier = spans
    .map(([from, to]): [number, number] => [from, Math.min(to, until)])
    .filter(([from, to]) => from < to);
  const stored = await store.journal.readSpans(state.conversationId, earlier);
  // No cursor may point past what is stored.
  return stored.concat(isProjected ? entries.map((entry) => ({ ...entry, index: until - 1 })) : entries);
}
