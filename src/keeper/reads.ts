import type { Entry } from '../domain/facts.ts';
import type { Message } from '../domain/messages.ts';
import { parse } from '../domain/options.ts';
import type { TurnRef } from '../domain/refs.ts';
import type { Turn } from '../domain/views.ts';
import { type Present, readPresent } from '../engine/present.ts';
import type { Store } from '../store/store.ts';
import { Transcript } from '../views/transcript.ts';
import type { TurnLog } from '../views/turn-log.ts';
import type { Core } from './core.ts';
import { projectTurn, readTurn } from './project.ts';

export async function getTurn({ store, schemas }: Core, turn: TurnRef): Promise<Turn> {
  const ref = parse(schemas.turnRef, turn, 'turn');
  return projectTurn(store, await readTurn(store, ref), ref.turnId);
}

export async function history(
  { store, schemas }: Core,
  conversationId: string,
  options: unknown,
): Promise<Message[]> {
  parse(schemas.id, conversationId, 'conversationId');
  const { lastTurns = Infinity } = parse(schemas.history, options, 'options');
  const state = await store.records.read(conversationId, { turnIds: [], callIds: [] });
  // A deadline may have ended the turn that owns the conversation.
  const turnIds = state.conversation?.context.turnIds.slice(0, 1) ?? [];
  const present =
    turnIds.length > 0
      ? await readPresent(store, conversationId, { turnIds, callIds: [] })
      : { state, entries: [] };
  return (await lastEndedTurns(store, present, lastTurns)).flatMap((turn) => turn.messages());
}

const ENTRIES_PER_TURN = 16;

/** Reads back from the journal's end in doubling strides, so the cost follows what is asked for. */
async function lastEndedTurns(store: Store, present: Present, count: number): Promise<TurnLog[]> {
  const { conversationId, version } = present.state;
  let entries: Entry[] = present.entries;
  let turns: TurnLog[] = [];
  let from = version - entries.length;
  for (let stride = count * ENTRIES_PER_TURN; from > 0 && turns.length < count; stride *= 2) {
    const to = from;
    from = Math.max(0, to - stride);
    entries = (await store.journal.readSpans(conversationId, [[from, to]])).concat(entries);
    turns = new Transcript(conversationId, entries).history();
  }
  return turns.slice(Math.max(0, turns.length - count));
}
