import { z } from 'zod';
import type { Json } from './json.ts';
import { functionOf, optionsOf, parse, timerMs } from './options.ts';
import type { CallRef, TurnContext } from './refs.ts';
import { DEFAULT_BACKOFF_MS, type RetryOptions, retrySchema } from './retry.ts';

export const effectSchema = z.enum(['read', 'idempotent', 'once']);
export type Effect = z.infer<typeof effectSchema>;

export interface Tool<Input extends z.ZodType = z.ZodType> {
  description: string;
  input: Input;
  /** What a repeat would do. Default 'once': never repeated without proof that it did not happen. */
  effect?: Effect;
  /** Default: false for 'read', true for the rest. */
  approval?: boolean | ApprovalPolicy<z.output<Input>>;
  run(input: z.output<Input>, call: CallContext): unknown;
  /** Asks the receiver about a call in doubt. */
  lookup?(input: z.output<Input>, call: CallContext): LookupResult | Promise<LookupResult>;
  /** Per attempt. Default 60 s. */
  timeoutMs?: number;
  /**
   * Default 3 attempts, or for 'idempotent' 10 within 24 h of the first.
   * A 'once' call gets a further attempt only when `lookup` allows it.
   */
  retry?: RetryOptions & { withinMs?: number };
}

// Tools of different inputs share one record.
// oxlint-disable-next-line typescript/no-explicit-any
export type Tools = Record<string, Tool<any>>;

export interface ApprovalPolicy<Input> {
  /** False lets this call through unasked. `calls` are the turn's earlier calls. A throw never lets through. */
  when?(input: Input, turn: TurnContext & { calls: EarlierCall[] }): boolean | Promise<boolean>;
}

export interface EarlierCall {
  toolName: string;
  input: Json;
}

/** `final` vouches that no earlier attempt can still land. */
export type LookupResult = { happened: true; output: unknown } | { happened: false; final?: boolean };

export interface CallContext extends TurnContext, CallRef {
  /** The same on every attempt of this call and on no other call. Pass it to the receiver. */
  idempotencyKey: string;
  /** 1 for the first. */
  attempt: number;
  approvedBy: string[];
  signal: AbortSignal;
}

export const toolSchema = optionsOf({
  description: z.string(),
  input: z.instanceof(z.ZodType, { error: 'Expected a zod 4 schema, such as z.object({ … })' }),
  effect: effectSchema.optional(),
  approval: z
    .union([z.boolean(), optionsOf({ when: functionOf().optional() })], 'Expected true, false or { when }')
    .optional(),
  run: functionOf(),
  lookup: functionOf().optional(),
  timeoutMs: timerMs.optional(),
  retry: optionsOf({ ...retrySchema.shape, withinMs: z.number().positive().optional() }).optional(),
});

/** Checks a tool's options, and types its functions from its `input` schema. */
export function defineTool<Input extends z.ZodType>(tool: Tool<Input>): Tool<Input> {
  parse(toolSchema, tool, 'tool');
  return tool;
}

/** How a call is delivered. Stored with its first intention, so that a later deploy cannot change it. */
export const deliverySchema = z.object({
  effect: effectSchema,
  timeoutMs: z.number(),
  attempts: z.number(),
  backoffMs: z.number(),
  withinMs: z.number().optional(),
});
export type Delivery = z.infer<typeof deliverySchema>;

const DAY_MS = 24 * 60 * 60 * 1000;

export function deliveryOf({ effect = 'once', timeoutMs = 60_000, retry = {} }: Tool): Delivery {
  const isKeyed = effect === 'idempotent';
  return {
    effect,
    timeoutMs,
    attempts: retry.attempts ?? (isKeyed ? 10 : 3),
    backoffMs: retry.backoffMs ?? DEFAULT_BACKOFF_MS,
    withinMs: retry.withinMs ?? (isKeyed ? DAY_MS : undefined),
  };
}
