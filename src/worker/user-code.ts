import { messageOf } from '../domain/errors.ts';
import { copyJson, hashOf, type Json } from '../domain/json.ts';
import { explain } from '../domain/options.ts';
import { TIMED_OUT, within } from '../domain/time.ts';
import { timeoutOf, type Tool } from '../domain/tool.ts';

// A tool's functions can throw or hang, and so can its schema's transforms and refinements.

/** Calls one of a tool's functions beside `run`. Past the tool's timeout, it counts as having thrown. */
export async function callWithin<Value>(tool: Tool, call: () => Value | Promise<Value>): Promise<Value> {
  const value = await within(timeoutOf(tool), Promise.resolve(call()));
  if (value === TIMED_OUT) throw new Error(`It timed out after ${timeoutOf(tool)} ms.`);
  return value;
}

export type ParsedInput = { values: unknown; parsedHash: string } | { problem: string };

export async function parseInput(tool: Tool, input: Json): Promise<ParsedInput> {
  try {
    const result = await callWithin(tool, () => tool.input.safeParseAsync(copyJson(input)));
    if (result.success) return { values: result.data, parsedHash: hashOf(result.data) };
    return { problem: explain(result.error.issues) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
