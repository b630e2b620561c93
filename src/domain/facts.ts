import { z } from 'zod';
import { storedJson } from './json.ts';
import { contentPartSchema, usageSchema, userPartSchema } from './messages.ts';
import { storedOutputSchema } from './output.ts';
import { callStatuses } from './status.ts';
import { effectSchema } from './tool.ts';

function fact<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const step = z.int();
const callId = z.string();
const attempt = z.int();
const text = z.string();

/** What an attempt came to, on the word of the tool or of its `lookup`. */
const resultSchema = z.discriminatedUnion('outcome', [
  z.object({ outcome: z.literal('succeeded'), ...storedOutputSchema.shape }),
  z.object({ outcome: z.literal('failed'), error: text }),
]);
export type Result = z.infer<typeof resultSchema>;

const stepResultSchema = z.object({ callId, status: z.enum(callStatuses), outputHash: text.optional() });
export type StepResult = z.infer<typeof stepResultSchema>;

export const resolveOutcomeSchema = z.enum(['succeeded', 'failed', 'retry']);

/** Everything that can be true of a conversation. The journal holds these, and the only copy of each payload. */
const factSchema = z.discriminatedUnion('type', [
  fact('turn.submitted', {
    agent: text,
    input: z.array(userPartSchema),
    context: storedJson.optional(),
    requester: text.optional(),
    tenant: text.optional(),
  }),
  fact('turn.requested', {}),
  fact('turn.responded', {}),
  fact('turn.dispatching', {}),
  fact('turn.blocked', {}),
  fact('turn.committed', {}),
  fact('turn.failed', { code: text, message: text }),
  fact('run.lost', {}),

  fact('step.started', { step }),
  fact('step.streamed', { step, parts: z.array(contentPartSchema) }),
  fact('step.ended', {
    step,
    finishReason: text.optional(),
    usage: usageSchema.optional(),
    /** Why the stream ended before the model had finished. */
    cutShort: text.optional(),
  }),
  fact('step.abandoned', { step, reason: text }),
  /** The results that enter history, in the model's order. */
  fact('step.settled', { step, results: z.array(stepResultSchema) }),

  fact('call.proposed', {
    callId,
    toolName: text,
    input: storedJson,
    inputHash: text,
    providerCallId: text.optional(),
    providerMetadata: storedJson.optional(),
  }),
  fact('call.requested', { callId }),
  /** Without `by`, the call needed no approval. */
  fact('call.approved', { callId, inputHash: text, by: text.optional(), reason: text.optional() }),
  /** Without `by`, the same call was denied earlier in the turn. */
  fact('call.denied', { callId, by: text.optional(), reason: text.optional() }),
  /** The intention: from here on, the effect may have happened. */
  fact('call.dispatched', { callId, attempt, key: text, effect: effectSchema, inputHash: text }),
  fact('call.doubted', { callId, attempt, reason: text }),
  fact('call.receipt', { callId, attempt, key: text, from: z.enum(['run', 'lookup']), result: resultSchema }),
  /** `lookup` vouched that no attempt so far happened, or still can. */
  fact('call.ruled-out', { callId }),
  fact('call.resolved', {
    callId,
    by: text,
    outcome: resolveOutcomeSchema,
    result: storedOutputSchema.optional(),
    reason: text.optional(),
  }),
  fact('call.succeeded', { callId }),
  fact('call.failed', { callId, reason: text }),
  fact('call.unknown', { callId, reason: text }),
  fact('call.conflict', { callId, reason: text }),
]);

export type Fact = z.infer<typeof factSchema>;
export type FactOf<Type extends Fact['type']> = Extract<Fact, { type: Type }>;
export type CallFact = Extract<Fact, { callId: string }>;

export const storedEntrySchema = z.object({ at: z.number(), turnId: text, facts: z.array(factSchema) });

/** What one command made true of one turn. */
export interface Entry extends z.infer<typeof storedEntrySchema> {
  /** Its position in the conversation's journal. */
  index: number;
}
