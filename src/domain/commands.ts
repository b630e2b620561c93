import type { FactOf, Result } from './facts.ts';
import type { Json } from './json.ts';
import type { ContentPart, Usage, UserPart } from './messages.ts';
import type { StoredOutput } from './output.ts';
import type { Person } from './refs.ts';
import type { Delivery } from './tool.ts';

/** Everything that can be asked of a conversation. */
export type Command = { turnId: string } & (Submit | Decide | Resolve | Take | Lose | Receipt | Report);

export interface Submit {
  type: 'submit';
  agent: string;
  input: UserPart[];
  context?: Json;
  contentHash: string;
  by?: Person;
}

export interface Decide {
  type: 'decide';
  by: Person;
  decisions: Decision[];
}

export interface Decision {
  callId: string;
  approved: boolean;
  inputHash?: string;
  reason?: string;
}

export interface Resolve {
  type: 'resolve';
  callId: string;
  by: Person;
  attempts: number;
  outcome: FactOf<'call.resolved'>['outcome'];
  result?: StoredOutput;
  reason?: string;
}

/** A job has reached a worker. Each run can be taken once, which makes its id the fencing token. */
export interface Take {
  type: 'take';
  runId: string;
  jobId: string;
  maxSteps: number;
}

/** The job that took this run has stalled or vanished. */
export interface Lose {
  type: 'lose';
  runId: string;
  jobId: string;
}

/** Taken from anyone at any time, even from a worker that lost the turn. */
export interface Receipt {
  type: 'receipt';
  callId: string;
  attempt: number;
  result: Result;
}

/** Taken only from the run that holds the turn. */
export interface Report {
  type: 'report';
  runId: string;
  event: StepReport | (CallReport & { callId: string });
}

export type StepReport =
  /** `parts` are what the model said since its last stored call. */
  | { type: 'propose'; parts: ContentPart[]; call: Proposal }
  | { type: 'endStep'; parts: ContentPart[]; finishReason?: string; usage?: Usage }
  | { type: 'failStep'; code: string; message: string; retry?: StepRetry }
  | { type: 'handOver' };

export interface StepRetry {
  attempts: number;
  backoffMs: number;
  /** A rate limit's own pause, which spends no attempt. */
  afterMs?: number;
}

export type Proposal = Omit<FactOf<'call.proposed'>, 'type'> & {
  gate: { kind: 'open' } | { kind: 'approval'; parsedHash: string } | { kind: 'invalid'; reason: string };
};

export type CallReport =
  | { type: 'dispatch'; delivery: Delivery; inputHash: string; parsedHash: string }
  /** The call cannot be sent: its tool is gone, or no longer takes its input. */
  | { type: 'withhold'; reason: string }
  | { type: 'doubt'; cause: 'threw' | 'timedOut' | 'runLost'; reason: string }
  | { type: 'keyConflict'; reason: string }
  | { type: 'found'; result: StoredOutput }
  | { type: 'ruledOut' }
  | { type: 'unsure'; reason: string }
  | { type: 'checkFailed'; reason: string };
