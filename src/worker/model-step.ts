import type { StepReport } from '../domain/commands.ts';
import { messageOf, ModelError } from '../domain/errors.ts';
import { copyJson } from '../domain/json.ts';
import type { ModelRequest } from '../domain/model.ts';
import { promptFor } from '../views/prompt.ts';
import { LiveWriter } from './live-writer.ts';
import type { Scope } from './scope.ts';
import { StepReader, UnusableStep } from './step-reader.ts';

const LONGEST_WAIT_MS = 24 * 60 * 60_000;

/** Streams one model step and reports how it went. A step that is handed over reports no end. */
export async function runModelStep(scope: Scope, step: number): Promise<void> {
  const { agent, turn, services } = scope;
  const { conversationId, turnId } = turn.context;
  const live = new LiveWriter(services.store.liveTexts, conversationId, turn.stepEntry);
  const reader = new StepReader(scope, live);
  const controller = new AbortController();
  const request: ModelRequest = {
    ...copyJson(turn.context),
    instructions: agent.instructions,
    messages: promptFor(scope.transcript, turnId, services.limits),
    tools: agent.toolSpecs,
    step,
    signal: controller.signal,
  };

  // The stream does not wait for the store: a call and the step's end, a moment apart, share a commit.
  const stored: Promise<unknown>[] = [];
  const store = (reports: StepReport[]) => {
    const all = Promise.all(reports.map((report) => scope.report(report)));
    all.catch(() => {});
    stored.push(all);
  };

  try {
    const isWhole = await readStream(scope, request, reader, store);
    if (!isWhole) controller.abort();
    // A cancelled turn keeps its text so far.
    if (isWhole || scope.isCancelled()) store(reader.end());
  } catch (error) {
    controller.abort();
    store([failureOf(scope, error)]);
  }
  await Promise.all(stored).finally(() => live.close());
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

function failureOf({ agent }: Scope, error: unknown): StepReport {
  const message = messageOf(error);
  if (error instanceof UnusableStep) return { type: 'failStep', code: error.code, message };
  const failure = { type: 'failStep', code: 'model_error', message } as const;
  if (!(error instanceof ModelError)) return { ...failure, retry: agent.retry };
  if (!error.retryable) return failure;
  // A Retry-After header that did not parse is NaN.
  const { retryAfterMs = NaN } = error;
  const afterMs = Number.isFinite(retryAfterMs)
    ? Math.min(Math.max(Math.ceil(retryAfterMs), 0), LONGEST_WAIT_MS)
    : undefined;
  return { ...failure, retry: { ...agent.retry, afterMs } };
}
