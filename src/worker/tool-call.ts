import type { CallReport } from '../domain/commands.ts';
import { KeyConflictError, messageOf, quote, ToolError } from '../domain/errors.ts';
import type { Result } from '../domain/facts.ts';
import { copyJson, hashOf } from '../domain/json.ts';
import { loggable } from '../domain/log.ts';
import { storableOutput } from '../domain/output.ts';
import type { CallRecord } from '../domain/records.ts';
import { TIMED_OUT, within } from '../domain/time.ts';
import { type CallContext, deliveryOf, type LookupResult, type Tool } from '../domain/tool.ts';
import type { Scope } from './scope.ts';
import { parseInput } from './tool-input.ts';

type Call = CallRecord['context'];

interface Prepared {
  tool: Tool;
  values: unknown;
  inputHash: string;
  parsedHash: string;
}

/** Stores the intention, then runs the tool, then stores what came of it. */
export async function dispatchCall(scope: Scope, call: Call): Promise<unknown> {
  const { callId } = call;
  const prepared = await prepare(scope, call);
  if (scope.isStopping()) return undefined;
  if ('problem' in prepared)
    return scope.report({ type: 'withhold', callId, reason: `Not sent: ${prepared.problem}` });

  const { tool, inputHash, parsedHash } = prepared;
  const delivery = deliveryOf(tool);
  const { state, entries } = await scope.report({
    type: 'dispatch',
    callId,
    delivery,
    inputHash,
    parsedHash,
  });
  const intended = state.calls.get(callId)?.context;
  const isIntended = entries.some(({ facts }) => facts.some(({ type }) => type === 'call.dispatched'));
  if (!isIntended || !intended) return undefined;

  const outcome = await attempt(scope, prepared, intended);
  return 'outcome' in outcome
    ? scope.storeReceipt({ callId, attempt: intended.attempts.length, result: outcome })
    : scope.report({ ...outcome, callId });
}

/** Asks the receiver about a call in doubt. */
export async function lookUpCall(scope: Scope, call: Call): Promise<unknown> {
  return scope.report({ ...(await lookUp(scope, call)), callId: call.callId });
}

/** Name and input come from the store alone. */
async function prepare(
  { agent, turn }: Scope,
  { callId, toolName }: Call,
): Promise<Prepared | { problem: string }> {
  const tool = agent.tools.get(toolName);
  if (!tool) return { problem: `the tool ${quote(toolName)} no longer exists.` };
  const input = turn.calls.get(callId)?.proposal.input ?? null;
  const parsed = await parseInput(tool, input);
  if ('problem' in parsed) return { problem: `the tool no longer takes this input. ${parsed.problem}` };
  return { ...parsed, tool, inputHash: hashOf(input) };
}

async function attempt(scope: Scope, { tool, values }: Prepared, call: Call): Promise<Result | CallReport> {
  const { effect, timeoutMs } = call.delivery ?? deliveryOf(tool);
  // Others count this attempt as over from its timeout on, so it must not start after that.
  const timeLeftMs = (call.attempts.at(-1)?.at ?? 0) + timeoutMs - scope.services.store.clock.now();
  if (timeLeftMs <= 0) {
    return {
      type: 'doubt',
      cause: 'timedOut',
      reason: 'Its timeout had passed before the worker could start it.',
    };
  }

  const controller = new AbortController();
  const running = outcomeOf(scope, () => tool.run(values, contextOf(scope, call, controller.signal)));
  const outcome = await within(timeLeftMs, running);
  if (outcome !== TIMED_OUT) return outcome;

  controller.abort(new DOMException(`The ${effect} call took over ${timeoutMs} ms`, 'TimeoutError'));
  void keepLateReceipt(scope, call, running);
  return { type: 'doubt', cause: 'timedOut', reason: `It timed out after ${timeoutMs} ms.` };
}

async function outcomeOf(scope: Scope, run: () => unknown): Promise<Result | CallReport> {
  try {
    return { outcome: 'succeeded', ...storableOutput(await run(), scope.services.limits) };
  } catch (error) {
    const reason = messageOf(error);
    if (error instanceof ToolError) return { outcome: 'failed', error: reason };
    return error instanceof KeyConflictError
      ? { type: 'keyConflict', reason }
      : { type: 'doubt', cause: 'threw', reason };
  }
}

async function keepLateReceipt(
  scope: Scope,
  call: Call,
  running: Promise<Result | CallReport>,
): Promise<void> {
  const { callId, attempts } = call;
  const result = await running;
  if (!('outcome' in result)) return;
  await scope.storeReceipt({ callId, attempt: attempts.length, result }).catch((error: unknown) => {
    scope.services.logger.error({ callId, error: loggable(error) }, 'A late receipt could not be stored');
  });
}

async function lookUp(scope: Scope, call: Call): Promise<CallReport> {
  const unsure = (why: string) => ({ type: 'unsure', reason: `It may have happened, and ${why}` }) as const;
  const prepared = await prepare(scope, call);
  if ('problem' in prepared) return unsure(prepared.problem);
  const { tool, values, parsedHash } = prepared;
  if (!tool.lookup) return unsure('the tool has no lookup to ask.');
  // What lookup says of other values says nothing of this call.
  if (parsedHash !== call.parsedHash) return unsure('the tool now parses its input to other values.');

  const controller = new AbortController();
  try {
    const asking = Promise.resolve(tool.lookup(values, contextOf(scope, call, controller.signal)));
    const answer = (await within(deliveryOf(tool).timeoutMs, asking)) as
      LookupResult | typeof TIMED_OUT | undefined;
    if (answer === TIMED_OUT) throw new Error('It timed out.');
    if (answer?.happened === true) {
      return { type: 'found', result: storableOutput(answer.output, scope.services.limits) };
    }
    const isFinal = answer?.happened === false && answer.final === true;
    return isFinal ? { type: 'ruledOut' } : unsure('lookup could not rule that out.');
  } catch (error) {
    controller.abort();
    return {
      type: 'checkFailed',
      reason: `It may have happened, and lookup kept failing: ${messageOf(error)}`,
    };
  }
}

function contextOf({ turn }: Scope, { callId, attempts, decision }: Call, signal: AbortSignal): CallContext {
  return {
    ...copyJson(turn.context),
    callId,
    idempotencyKey: callId,
    attempt: attempts.length,
    approvedBy: [...(decision?.by ?? [])],
    signal,
  };
}
