import { randomUUID } from 'node:crypto';
import type { EarlierCall } from '../domain/approval.ts';
import type { Proposal } from '../domain/commands.ts';
import { quote } from '../domain/errors.ts';
import { copyJson, hashOf, type Json, jsonBytes, jsonFlaw } from '../domain/json.ts';
import { type Limits, overLimit } from '../domain/limits.ts';
import { loggable } from '../domain/log.ts';
import type { ModelPart } from '../domain/model.ts';
import { acceptedToolName, type Tool } from '../domain/tool.ts';
import { gateOf } from './gate.ts';
import type { Scope } from './scope.ts';
import type { Toolbox } from './toolbox.ts';
import { callWithin, parseInput } from './user-code.ts';

type ToolCall = Extract<ModelPart, { type: 'tool-call' }>;

const SUMMARY_CHARS = 1000;

/** Checks a call that the model made, gives it our own id, and says whether a person must see it. */
export async function propose(
  scope: Scope,
  toolbox: Toolbox,
  call: ToolCall,
  earlier: EarlierCall[],
): Promise<Proposal> {
  const { turn, services } = scope;
  const flaw = unstorable(call.input, services.limits);
  if (flaw) return rejected(toolbox, call, flaw);

  const input = copyJson(call.input as Json);
  const served = toolbox.byName.get(call.toolName);
  if (!served) {
    const known = [...toolbox.byName.keys()].join(', ') || 'none';
    return rejected(
      toolbox,
      call,
      `There is no tool ${quote(call.toolName)}. The tools are: ${known}.`,
      input,
    );
  }

  const { tool, schema, schemaHash } = served;
  const parsed = await parseInput(tool, input);
  if ('problem' in parsed) return rejected(toolbox, call, `The input is not valid. ${parsed.problem}`, input);
  const gate = await gateOf(tool, parsed.values, turn.context, earlier);
  if ('problem' in gate) return rejected(toolbox, call, gate.problem, input);
  if (gate.failure) warn(scope, gate.failure.error, '`when` threw, so a person is asked');

  const { gated, rule } = gate;
  const answer = tool.run ? undefined : { withinMs: tool.timeoutMs ?? rule?.expiresInMs };
  if (!gated && !answer) return proposal(call, input, { rule });
  const summary = await summaryOf(scope, tool, parsed.values);
  if (!gated) return proposal(call, input, { rule, answer, summary });

  // Without it an edit is checked only by the worker, which is no reason to hold up the request.
  const { schemas } = services.store;
  if (schemaHash !== undefined && !schemas.isKept(schemaHash))
    await schemas.keep(schemaHash, schema).catch(() => {});
  return proposal(call, input, {
    gated,
    rule,
    answer,
    summary,
    schemaHash,
    inputSchema: schemaHash === undefined ? schema : undefined,
    parsedHash: parsed.parsedHash,
    ruleInDoubt: gate.failure && true,
  });
}

/** A call that becomes a failed result for the model to correct. No approver sees it. */
export function rejected(toolbox: Toolbox, call: ToolCall, reason: string, input: Json = {}): Proposal {
  const toolName = toolbox.byName.has(call.toolName) ? call.toolName : acceptedToolName(call.toolName);
  return proposal({ ...call, toolName }, input, { problem: `Not run. ${reason}` });
}

function proposal(call: ToolCall, input: Json, judged: Partial<Proposal>): Proposal {
  const { toolName, providerCallId, providerMetadata } = call;
  return {
    callId: randomUUID(),
    toolName,
    input,
    inputHash: hashOf(input),
    providerCallId,
    providerMetadata,
    ...judged,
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

async function summaryOf(scope: Scope, tool: Tool, values: unknown): Promise<string | undefined> {
  if (!tool.summary) return undefined;
  try {
    const summary = await callWithin(tool, () => tool.summary?.(values, copyJson(scope.turn.context)));
    if (typeof summary !== 'string') return undefined;
    return summary.length > SUMMARY_CHARS ? `${summary.slice(0, SUMMARY_CHARS).toWellFormed()}…` : summary;
  } catch (error) {
    warn(scope, error, '`summary` threw, so the call has none');
    return undefined;
  }
}

function warn({ services, turn }: Scope, error: unknown, message: string): void {
  const { conversationId, turnId } = turn.context;
  services.logger.warn({ conversationId, turnId, error: loggable(error) }, message);
}
