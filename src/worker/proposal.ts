import { randomUUID } from 'node:crypto';
import type { Proposal } from '../domain/commands.ts';
import { quote } from '../domain/errors.ts';
import { copyJson, hashOf, type Json, jsonBytes, jsonFlaw } from '../domain/json.ts';
import { type Limits, overLimit } from '../domain/limits.ts';
import { loggable } from '../domain/log.ts';
import type { ModelPart } from '../domain/model.ts';
import { within } from '../domain/time.ts';
import { deliveryOf, type EarlierCall, type Tool } from '../domain/tool.ts';
import type { Scope } from './scope.ts';
import { parseInput } from './tool-input.ts';

type ToolCall = Extract<ModelPart, { type: 'tool-call' }>;

/** Checks a call that the model made, gives it our own id, and says whether a person must see it. */
export async function propose(scope: Scope, call: ToolCall, earlier: EarlierCall[]): Promise<Proposal> {
  const flaw = unstorable(call.input, scope.services.limits);
  if (flaw) return rejected(scope, call, flaw);

  const input = copyJson(call.input as Json);
  const tool = scope.agent.tools.get(call.toolName);
  if (!tool) {
    const known = [...scope.agent.tools.keys()].join(', ') || 'none';
    return rejected(scope, call, `There is no tool ${quote(call.toolName)}. The tools are: ${known}.`, input);
  }

  const parsed = await parseInput(tool, input);
  if ('problem' in parsed) return rejected(scope, call, `The input is not valid. ${parsed.problem}`, input);
  const isGated = await needsApproval(scope, tool, parsed.values, earlier);
  return proposal(
    call,
    input,
    isGated ? { kind: 'approval', parsedHash: parsed.parsedHash } : { kind: 'open' },
  );
}

/** A call that becomes a failed result for the model to correct. No approver sees it. */
export function rejected(scope: Scope, call: ToolCall, reason: string, input: Json = {}): Proposal {
  // A made-up name goes back to the provider in later prompts, so it has to be one that providers take.
  const toolName = scope.agent.tools.has(call.toolName)
    ? call.toolName
    : call.toolName.slice(0, 64).replaceAll(/[^\w-]/g, '_') || '_';
  return proposal({ ...call, toolName }, input, { kind: 'invalid', reason: `Not run. ${reason}` });
}

function proposal(call: ToolCall, input: Json, gate: Proposal['gate']): Proposal {
  const { toolName, providerCallId, providerMetadata } = call;
  return {
    callId: randomUUID(),
    toolName,
    input,
    inputHash: hashOf(input),
    providerCallId,
    providerMetadata,
    gate,
  };
}

function unstorable(input: unknown, limits: Limits): string | undefined {
  const flaw = jsonFlaw(input, limits.jsonDepth);
  if (flaw === 'not_json') return 'The input is not JSON.';
  if (flaw === 'too_deep') return `The input's nesting is ${overLimit(limits, 'jsonDepth')}.`;
  const bytes = jsonBytes(input);
  return bytes > limits.toolInputBytes
    ? `The input is ${bytes} bytes, ${overLimit(limits, 'toolInputBytes')}.`
    : undefined;
}

async function needsApproval(
  scope: Scope,
  tool: Tool,
  values: unknown,
  earlier: EarlierCall[],
): Promise<boolean> {
  const { approval = tool.effect !== 'read' } = tool;
  if (typeof approval === 'boolean') return approval;
  if (!approval.when) return true;
  const { conversationId, turnId } = scope.turn.context;
  try {
    const turn = copyJson({ ...scope.turn.context, calls: earlier });
    // Only a plain false lets a call through: not a timeout, and not a forgotten `return`.
    return (await within(deliveryOf(tool).timeoutMs, Promise.resolve(approval.when(values, turn)))) !== false;
  } catch (error) {
    scope.services.logger.warn(
      { conversationId, turnId, error: loggable(error) },
      '`when` threw; asking a person',
    );
    return true;
  }
}
