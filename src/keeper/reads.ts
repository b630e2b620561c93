import { hasCode } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import { loggable } from '../domain/log.ts';
import type { Message } from '../domain/messages.ts';
import { parse } from '../domain/options.ts';
import type { TurnRef } from '../domain/refs.ts';
import type { Call, Page, Turn } from '../domain/views.ts';
import { needsSomeone } from '../engine/engine.ts';
import type { Store } from '../store/store.ts';
import { Transcript } from '../views/transcript.ts';
import type { TurnLog } from '../views/turn-log.ts';
import type { Core } from './core.ts';
import { projectCall, projectTurn, readTurnRecord } from './project.ts';
import type { InboxFilter } from './types.ts';

// Reads never write.

export async function getTurn({ store, schemas }: Core, turn: TurnRef): Promise<Turn> {
  const ref = parse(schemas.turnRef, turn, 'turn');
  return projectTurn(store, ref, await readTurnRecord(store, ref));
}

export async function history(
  { store, schemas }: Core,
  conversationId: string,
  options: unknown,
): Promise<Message[]> {
  parse(schemas.id, conversationId, 'conversationId');
  const { lastTurns = Infinity } = parse(schemas.history, options, 'options');
  return (await lastEndedTurns(store, conversationId, lastTurns)).flatMap((turn) => turn.messages());
}

const ENTRIES_PER_TURN = 16;

/** Reads back from the journal's end in doubling strides, so the cost follows what is asked for. */
async function lastEndedTurns(store: Store, conversationId: string, count: number): Promise<TurnLog[]> {
  let entries: Entry[] = [];
  let turns: TurnLog[] = [];
  let from = await store.journal.length(conversationId);
  for (let stride = count * ENTRIES_PER_TURN; from > 0 && turns.length < count; stride *= 2) {
    const to = from;
    from = Math.max(0, to - stride);
    entries = (await store.journal.readSpans(conversationId, [[from, to]])).concat(entries);
    turns = new Transcript(conversationId, entries).endedTurns();
  }
  return turns.slice(Math.max(0, turns.length - count));
}

export async function inbox(core: Core, filter: InboxFilter | undefined): Promise<Page<Call>> {
  const { limit, cursor: start, conversationId, ...facets } = parse(core.schemas.inbox, filter, 'filter');
  const { tenant, agent, toolName } = facets;
  const matches = (call: Call) =>
    (tenant ?? call.tenant) === call.tenant &&
    (agent ?? call.agent) === call.agent &&
    (toolName ?? call.toolName) === call.toolName;

  const items: Call[] = [];
  let cursor = start;
  // Calls can drop out between the index and the read, and a page is not left short for that.
  do {
    const listed = conversationId === undefined ? facets : { conversationId };
    const page = await core.store.indexes.page('inbox', listed, limit - items.length, cursor);
    const calls = await Promise.all(page.items.map((ids) => waitingCall(core, ids)));
    items.push(...calls.filter((call): call is Call => call !== undefined && matches(call)));
    cursor = page.cursor;
  } while (cursor !== undefined && items.length < limit);
  return cursor === undefined ? { items } : { items, cursor };
}

async function waitingCall({ store, engine }: Core, ids: string[]): Promise<Call | undefined> {
  const [conversationId = '', turnId = '', callId = ''] = ids;
  try {
    const records = await store.records.read(conversationId, { turnIds: [turnId], callIds: [callId] });
    const call = records.calls.get(callId);
    return call && needsSomeone(call)
      ? await projectCall(store, { conversationId, ...records }, callId)
      : undefined;
  } catch (error) {
    if (!hasCode(error, 'corrupt_record')) throw error;
    engine.services.logger.error(
      { conversationId, error: loggable(error) },
      'The inbox left out a corrupt conversation',
    );
    return undefined;
  }
}
