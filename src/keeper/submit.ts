import { randomUUID } from 'node:crypto';
import { KeeperError } from '../domain/errors.ts';
import { hashOf } from '../domain/json.ts';
import { parse } from '../domain/options.ts';
import type { TurnRecord } from '../domain/records.ts';
import type { Turn } from '../domain/views.ts';
import type { Core } from './core.ts';
import { projectTurn, turnView } from './project.ts';
import type { Submission } from './types.ts';

export async function submit({ engine, store, schemas }: Core, submission: Submission): Promise<Turn> {
  const parsed = parse(schemas.submission, submission, 'turn');
  const { agent, conversationId, turnId = randomUUID(), input, context, by } = parsed;
  const ref = { conversationId, turnId };
  const contentHash = hashOf([agent, input, context ?? null, by?.id ?? null]);
  try {
    const command = { type: 'submit', turnId, agent, input, context, contentHash, by } as const;
    const { state, entries } = await engine.apply(conversationId, command);
    const turn = state.turns.get(turnId) as TurnRecord;
    return entries.length > 0 ? turnView(ref, turn, entries) : await projectTurn(store, ref, turn);
  } catch (error) {
    // A copy, because the commands of one failed commit share its error.
    throw error instanceof KeeperError
      ? Object.assign(new KeeperError(error.code, error.message), { turnId })
      : error;
  }
}
