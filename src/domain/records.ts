import { z } from 'zod';
import { resolveOutcomeSchema } from './facts.ts';
import { callStatuses, statusIn, type TurnStatus, turnStatuses } from './status.ts';
import { deliverySchema } from './tool.ts';

// The stored snapshots of the three machines. They hold control state alone; payloads are in the facts.

const text = z.string();
const time = z.number();

/** Stretches of the journal, each `[from, to)`. */
const spansSchema = z.array(z.tuple([z.int(), z.int()]));
export type Spans = z.infer<typeof spansSchema>;

const stateWithin = (statuses: readonly string[]) => text.refine((state) => statusIn(statuses, state));

export const conversationRecordSchema = z.object({
  value: text,
  context: z.object({
    createdAt: time,
    owner: text.optional(),
    tenant: text.optional(),
    /** The turn that owns the conversation, then those that wait, in order. */
    turnIds: z.array(text),
  }),
});

export const turnRecordSchema = z.object({
  value: stateWithin(turnStatuses),
  context: z.object({
    agent: text,
    contentHash: text,
    requester: text.optional(),
    step: z.int(),
    /** The calls of the current step, in the model's order. */
    callIds: z.array(text),
    /** Tool and input of each call that an earlier step had denied. */
    denied: z.array(text),
    /** Of the current step. */
    modelFailures: z.int(),
    /** Since the turn last made progress. */
    lostRuns: z.int(),
    /** The one run that may move the turn. It has a `holder` once a job has taken it. */
    run: z
      .object({ id: text, notBefore: time, holder: z.object({ jobId: text, maxSteps: z.int() }).optional() })
      .optional(),
  }),
  spans: spansSchema,
});

const attemptSchema = z.object({
  at: time,
  outcome: z.enum([
    'silent', // no word of it: it may be running until its timeout
    'broke', // it is over, and may have happened
    'ruledOut', // lookup vouched that it did not happen
    'found', // lookup says that this one, or an earlier one, happened
    'succeeded',
    'failed',
  ]),
  outputHash: text.optional(),
});
export type Attempt = z.infer<typeof attemptSchema>;

export const callRecordSchema = z.object({
  value: stateWithin(callStatuses),
  context: z.object({
    callId: text,
    turnId: text,
    toolName: text,
    proposedAt: time,
    inputHash: text,
    /** Of the values that the tool's schema made of the input. Once set, only those may run. */
    parsedHash: text.optional(),
    decision: z.object({ approved: z.boolean(), by: z.array(text) }).optional(),
    delivery: deliverySchema.optional(),
    attempts: z.array(attemptSchema),
    /** Throws from the check that is now owed. */
    failedChecks: z.int().optional(),
    notBefore: time.optional(),
    resolution: z.object({ by: text, outcome: resolveOutcomeSchema, attempts: z.int() }).optional(),
  }),
  spans: spansSchema,
});

export type ConversationRecord = z.infer<typeof conversationRecordSchema>;
export type TurnRecord = z.infer<typeof turnRecordSchema>;
export type CallRecord = z.infer<typeof callRecordSchema>;

/** Names some records of a conversation. */
export interface RecordIds {
  turnIds: string[];
  callIds: string[];
}

/** The loaded part of a conversation. A key that maps to undefined is known not to exist. */
export interface ConversationState {
  conversationId: string;
  /** Random, so that nothing meant for a deleted conversation reaches a later one of the same id. */
  incarnation: string;
  /** The length of its journal. */
  version: number;
  conversation: ConversationRecord | undefined;
  turns: ReadonlyMap<string, TurnRecord | undefined>;
  calls: ReadonlyMap<string, CallRecord | undefined>;
}

export function turnStatusOf(turn: TurnRecord): TurnStatus {
  // The record's schema has checked that there is one.
  return statusIn(turnStatuses, turn.value) as TurnStatus;
}
