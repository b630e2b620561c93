import { z } from 'zod';
import type { Decision } from '../domain/commands.ts';
import { hashOf, type Json } from '../domain/json.ts';
import { explain } from '../domain/options.ts';
import type { CallRef } from '../domain/refs.ts';
import type { Store } from '../store/store.ts';
import { projectCallWithSchema } from './project.ts';

/** Only finds what is wrong with an edit. The call machine says so, once it knows that the caller may ask. */
export async function editOf(store: Store, call: CallRef, input: Json): Promise<Decision['edit']> {
  return { input, inputHash: hashOf(input), problem: await problemWith(store, call, input) };
}

async function problemWith(store: Store, { conversationId, turnId, callId }: CallRef, input: Json) {
  const state = await store.records.read(conversationId, { turnIds: [turnId], callIds: [callId] });
  const call = state.calls.get(callId)?.context;
  if (call?.turnId !== turnId) return undefined;
  const shown = await projectCallWithSchema(store, { state, entries: [] }, callId);
  const schema = asZod(shown.inputSchema);
  const issues = schema.safeParse(input).error?.issues;
  if (!issues) return undefined;

  // JSON Schema loses regex flags, coercions and the like. Where it faults an input that the real schema took,
  // it is no judge, and the worker's check has to do.
  const placeOf = ({ code, path }: z.core.$ZodIssue) => JSON.stringify([code, path]);
  const unreliable = new Set(schema.safeParse(shown.originalInput ?? shown.input).error?.issues.map(placeOf));
  const real = issues.filter((issue) => !unreliable.has(placeOf(issue)));
  return real.length > 0 ? explain(real) : undefined;
}

function asZod(jsonSchema: Json | undefined): z.ZodType {
  try {
    return z.fromJSONSchema((jsonSchema ?? {}) as z.core.JSONSchema.JSONSchema);
  } catch {
    // zod cannot read back every schema that it writes.
    return z.unknown();
  }
}
