import type { Span } from '@opentelemetry/api';
import type { StepReport } from '../domain/commands.ts';
import { messageOf, ModelError } from '../domain/errors.ts';
import { copyJson } from '../domain/json.ts';
import type { ModelRequest } from '../domain/model.ts';
import { markFailed } from '../domain/trace.ts';
import { liveStepOf } from '../store/live-text.ts';
import { promptFor } from '../views/prompt.ts';
import { LiveWriter } from './live-writer.ts';
import type { Scope } from './scope.ts';
import { StepReader, UnusableStep } from './step-reader.ts';
import type { Toolbox } from './toolbox.ts';
import { AgentError, askAgent } from './user-code.ts';

const LONGEST_WAIT_MS = 24 * 60 * 60_000;

/** Streams one model step and reports how it went. A step that is handed over reports no end. */
export function runModelStep(scope: Scope, step: number): Promise<void> {
  const attributes = { 'gen_ai.agent.name': scope.agent.name, 'turnkeeper.step': step };
  return scope.traced('turnkeeper.model_step', attributes, (span) => streamStep(scope, step, span));
}

async function streamStep(scope: Scope, step: number, span: Span): Promise<void> {
  const { turn, services } = scope;
  const live = new LiveWriter(
    services.store.liveTexts,
    turn.context.conversationId,
    liveStepOf(scope.incarnation, turn.stepEntry),
  );
  const controller = new AbortController();

  // The stream does not wait for the store: a call and the step's end, a moment apart, share a commit.
  const stored: Promise<unknown>[] = [];
  const store = (reports: StepReport[]) => {
    const all = Promise.all(reports.map((report) => scope.report(report)));
    all.catch(() => {});
    stored.push(all);
  };

  let startedAt = 0;
  try {
    const toolbox = await scope.toolbox();
    const request = await requestFor(scope, toolbox, step, controller.signal);
    const reader = new StepReader(scope, toolbox, live);
    if (scope.agent.mayWaitBeforeStep) await waitForGo(scope);
    startedAt = performance.now();
    const isWhole = !scope.isStopping() && (await readStream(scope, request, reader, store));
    if (isWhole) scope.pace.stepEnded();
    else controller.abort();
    // A cancelled turn keeps its text so far.
    if (isWhole || scope.isCancelled()) store(await reader.end());
  } catch (error) {
    controller.abort();
    markFailed(span, error);
    const failure = failureOf(scope, error);
    if (failure.retry?.afterMs !== undefined) scope.pace.rateLimited(failure.retry.afterMs, startedAt);
    if (!(error instanceof AgentError && scope.isStopping())) store([failure]);
  }
  live.stop();
  await Promise.all(stored).finally(() => live.drop());
}

async function waitForGo(scope: Scope): Promise<void> {
  const { services, pace, priority, agent } = scope;
  const stopped = new AbortController();
  const forget = scope.onStop(() => stopped.abort());
  try {
    if (agent.throttle) await pace.nextSlot(priority, stopped.signal);
    // The step's start was stored some time ago.
    if ((await services.store.settings.reload(0)).paused.has(agent.name)) scope.handOver();
  } catch {
    // An error of the store spends no attempt of the model's.
    scope.handOver();
  } finally {
    forget();
  }
}

async function requestFor(
  scope: Scope,
  toolbox: Toolbox,
  step: number,
  signal: AbortSignal,
): Promise<ModelRequest> {
  const { agent, turn, services } = scope;
  const { instructions, prepare } = agent;
  const context = () => copyJson(turn.context);
  const messages = promptFor(scope.history(), turn, services.limits);
  const { conversationId, turnId, requester, tenant } = turn.context;
  return {
    conversationId,
    turnId,
    context: copyJson(turn.context.context),
    requester,
    tenant,
    instructions:
      typeof instructions === 'function'
        ? await askAgent(scope, 'instructions', () => instructions(context()))
        : instructions,
    messages: prepare
      ? await askAgent(scope, 'prepare', async () => asList(await prepare(messages, context())))
      : messages,
    tools: toolbox.specs,
    outputSchema: agent.output?.schema,
    step,
    signal,
  };
}

function asList<Item>(messages: Item[]): Item[] {
  if (Array.isArray(messages)) return messages;
  throw new Error('It has to return the messages.');
}

/** Resolves true when the step is whole, and false as soon as the run stops, whatever the model does. */
function readStream(
  scope: Scope,
  request: ModelRequest,
  reader: StepReader,
  store: (reports: StepReport[]) => void,
): Promise<boolean> {
  const { model, idleTimeoutMs } = scope.agent;
  let isOver = false;
  let isModelsMove = true;
  let idleTimer: NodeJS.Timeout;
  let forgetStop: () => void;

  async function readParts(): Promise<true> {
    for await (const part of model(request)) {
      if (isOver) break;
      const reading = reader.read(part);
      if (reading) {
        isModelsMove = false;
        const reports = await reading;
        isModelsMove = true;
        if (isOver) break;
        store(reports);
        if (reader.isFull) break;
      }
      idleTimer.refresh();
    }
    return true;
  }

  return new Promise<boolean>((resolve, reject) => {
    forgetStop = scope.onStop(() => resolve(false));
    idleTimer = setTimeout(() => {
      if (isModelsMove) reject(new Error(`The model was silent for ${idleTimeoutMs} ms (idleTimeoutMs).`));
    }, idleTimeoutMs);
    readParts().then(resolve, reject);
  }).finally(() => {
    isOver = true;
    clearTimeout(idleTimer);
    forgetStop();
  });
}

function failureOf(scope: Scope, error: unknown): Extract<StepReport, { type: 'failStep' }> {
  const { agent, turn } = scope;
  const message = messageOf(error);
  if (error instanceof UnusableStep) return { type: 'failStep', code: error.code, message };
  const failure = {
    type: 'failStep',
    code: error instanceof AgentError ? 'agent_error' : 'model_error',
    message,
  } as const;
  if (!(error instanceof ModelError)) return { ...failure, retry: agent.retry };
  if (error.contextOverflow) {
    const shown = scope.history();
    if (shown.length === 0) return { ...failure, code: 'context_overflow' };
    const oldestKept = shown[Math.ceil(shown.length / 2)] ?? turn;
    return { ...failure, retry: { ...agent.retry, historyFrom: oldestKept.position } };
  }
  if (!error.retryable) return failure;
  // A Retry-After header that did not parse is NaN.
  const { retryAfterMs = NaN } = error;
  const afterMs = Number.isFinite(retryAfterMs)
    ? Math.min(Math.max(Math.ceil(retryAfterMs), 0), LONGEST_WAIT_MS)
    : undefined;
  return { ...failure, retry: { ...agent.retry, afterMs } };
}
