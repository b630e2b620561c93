import type { CallReport, Intention } from '../domain/commands.ts';
import { messageOf, quote } from '../domain/errors.ts';
import { copyJson, hashOf } from '../domain/json.ts';
import { storableOutput } from '../domain/output.ts';
import type { CallRecord } from '../domain/records.ts';
import { type CallContext, deliveryOf, type Tool } from '../domain/tool.ts';
import { gateOf } from './gate.ts';
import type { Scope } from './scope.ts';
import { callWithin, parseInput } from './user-code.ts';

// What a worker asks of a tool before it sends a call, and about a call in doubt.

export type Call = CallRecord['context'];

export interface Prepared {
  tool: Tool;
  values: unknown;
  inputHash: string;
  parsedHash: string;
}

/** Name and input come from the store alone. */
export async function prepare(
  scope: Scope,
  { callId, toolName }: Call,
): Promise<Prepared | { problem: string }> {
  const tool = (await scope.toolbox()).byName.get(toolName)?.tool;
  if (!tool?.run) return { problem: `the tool ${quote(toolName)} no longer exists.` };
  const input = scope.turn.calls.get(callId)?.input ?? null;
  const parsed = await parseInput(tool, input);
  if ('problem' in parsed) return { problem: `the tool does not take this input. ${parsed.problem}` };
  return { tool, inputHash: hashOf(input), ...parsed };
}

export const withhold = (problem: string): CallReport => ({
  type: 'withhold',
  reason: `Not sent: ${problem}`,
});

const intentionOf = ({ tool, inputHash, parsedHash }: Prepared): Intention => ({
  type: 'dispatch',
  delivery: deliveryOf(tool),
  inputHash,
  parsedHash,
});

function mustAskAgain({ turn }: Scope, { approval }: Tool, call: Call): boolean {
  // `when` sees the earlier calls, so an edit of one of those can change its answer too.
  const hasWhen = typeof approval === 'object' && approval.when !== undefined;
  const hasChanged =
    call.originalHash !== undefined || call.ruleInDoubt || (hasWhen && turn.hasEditBefore(call.callId));
  return call.attempts.length === 0 && hasChanged;
}

/** The intention of a first attempt, if nothing has to be asked before it. */
export async function readyAhead(scope: Scope, call: Call) {
  if (typeof scope.agent.toolbox === 'function' || call.attempts.length > 0 || call.notBefore !== undefined)
    return undefined;
  const prepared = await prepare(scope, call);
  if ('problem' in prepared || prepared.tool.authorize || mustAskAgain(scope, prepared.tool, call))
    return undefined;
  return { prepared, intention: { callId: call.callId, ...intentionOf(prepared) } };
}

/** Gives the intention to store, or what stands against it. */
export async function intend(scope: Scope, prepared: Prepared, call: Call): Promise<CallReport> {
  const { tool } = prepared;
  const { turn } = scope;
  const intention = intentionOf(prepared);
  const isEdited = call.originalHash !== undefined;
  const asksAgain = mustAskAgain(scope, tool, call);
  if (!asksAgain && !tool.authorize) return intention;

  // The checks get values of their own, so that they cannot change what runs.
  const own = await prepare(scope, call);
  if ('problem' in own) return withhold(own.problem);
  const { values } = own;

  if (asksAgain) {
    const gate = await gateOf(tool, values, turn.context, turn.callsBefore(call.callId));
    if ('problem' in gate) return withhold(gate.problem);
    // A person has already approved what `when` could not judge, unless it has changed since.
    if (gate.failure && (isEdited || !call.ruleInDoubt)) {
      return withhold(
        `its approval rule could not be checked after an edit. ${messageOf(gate.failure.error)}`,
      );
    }
    if (gate.gated) intention.rule = gate.rule;
  }
  if (!tool.authorize) return intention;

  const next = call.attempts.length + 1;
  const verdict = await check(tool, (signal) =>
    tool.authorize?.(values, contextOf(scope, call, next, signal)),
  );
  if ('threw' in verdict)
    return {
      type: 'checkFailed',
      reason: `Not sent: its authorization check kept failing. ${verdict.threw}`,
    };
  return verdict.answer === true ? intention : { type: 'unauthorized' };
}

/** Asks the receiver about a call in doubt. */
export async function lookUp(scope: Scope, call: Call): Promise<CallReport> {
  const unsure = (why: string) => ({ type: 'unsure', reason: `It may have happened, and ${why}` }) as const;
  const prepared = await prepare(scope, call);
  if ('problem' in prepared) return unsure(prepared.problem);
  const { tool, values, parsedHash } = prepared;
  if (!tool.lookup) return unsure('the tool has no lookup to ask.');
  // What lookup says of other values says nothing of this call.
  if (parsedHash !== call.parsedHash) return unsure('the tool now parses its input to other values.');

  const asked = await check(tool, (signal) =>
    tool.lookup?.(values, contextOf(scope, call, call.attempts.length, signal)),
  );
  if ('threw' in asked)
    return { type: 'checkFailed', reason: `It may have happened, and lookup kept failing: ${asked.threw}` };
  const { answer } = asked;
  if (answer?.happened === true)
    return { type: 'found', result: storableOutput(answer.output, scope.services.limits) };
  return answer?.happened === false && answer.final === true
    ? { type: 'ruledOut' }
    : unsure('lookup could not rule that out.');
}

/** A throw proves nothing, either way. */
async function check<Answer>(
  tool: Tool,
  ask: (signal: AbortSignal) => Answer | Promise<Answer>,
): Promise<{ answer: Answer } | { threw: string }> {
  const controller = new AbortController();
  try {
    return { answer: await callWithin(tool, () => ask(controller.signal)) };
  } catch (error) {
    controller.abort();
    return { threw: messageOf(error) };
  }
}

export function contextOf(
  { turn }: Scope,
  { callId, votes }: Call,
  attempt: number,
  signal: AbortSignal,
): CallContext {
  const approvedBy = votes.map(({ by }) => by);
  return Object.assign(copyJson(turn.context), {
    callId,
    idempotencyKey: callId,
    attempt,
    approvedBy,
    signal,
  });
}
