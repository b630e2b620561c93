import { z } from 'zod';
import { messageOf } from '../domain/errors.ts';
import { copyJson, hashOf, type Json } from '../domain/json.ts';
import { TIMED_OUT, within } from '../domain/time.ts';
import { deliveryOf, type Tool } from '../domain/tool.ts';

export type ParsedInput = { values: unknown; parsedHash: string } | { problem: string };

/** A schema is user code too: its transforms and refinements can throw or hang. */
export async function parseInput(tool: Tool, input: Json): Promise<ParsedInput> {
  try {
    const result = await within(deliveryOf(tool).timeoutMs, tool.input.safeParseAsync(copyJson(input)));
    if (result === TIMED_OUT) return { problem: 'Checking it timed out.' };
    if (result.success) return { values: result.data, parsedHash: hashOf(result.data) };
    return { problem: messageOf(z.prettifyError({ issues: result.error.issues.slice(0, 20) })) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
