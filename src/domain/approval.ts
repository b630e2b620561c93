import { z } from 'zod';
import type { Json } from './json.ts';
import { count, optionsOf } from './options.ts';
import type { TurnContext } from './refs.ts';

export interface ApprovalRule {
  /** Who may decide: any one of these roles. 'requester' is whoever submitted the turn. Default: anyone. */
  roles?: string[];
  /** Distinct approvers needed. Default 1. One denial denies. */
  quorum?: number;
  /** Keeps the requester from approving their own call. */
  excludeRequester?: boolean;
  /** Lets an approver choose `always`. Default false. */
  allowAlways?: boolean;
  /** Time to decide. Default: no limit. */
  expiresInMs?: number;
  /** Time from approval to first dispatch. Default: no limit. */
  validForMs?: number;
}

export interface ApprovalPolicy<Input> extends ApprovalRule {
  /**
   * False lets this call through unasked; a rule overrides the fields beside it. `calls` are the turn's
   * earlier calls, so that three small refunds can count as one large. A throw never lets through.
   */
  when?(
    input: Input,
    turn: TurnContext & { calls: EarlierCall[] },
  ): boolean | ApprovalRule | Promise<boolean | ApprovalRule>;
}

export interface EarlierCall {
  toolName: string;
  input: Json;
}

const CENTURY_MS = 100 * 365 * 24 * 60 * 60_000;
/** A span that Redis's clock measures, so it may be longer than any timer. */
export const spanMs = z.number().positive().max(CENTURY_MS);

export const ruleSchema = optionsOf({
  roles: z.array(z.string().min(1)).min(1, 'Expected a role, or nobody could decide').optional(),
  quorum: count.optional(),
  excludeRequester: z.boolean().optional(),
  allowAlways: z.boolean().optional(),
  expiresInMs: spanMs.optional(),
  validForMs: spanMs.optional(),
}) satisfies z.ZodType<ApprovalRule>;

/** A vote keeps its roles, so that it can be held against the rule of an edited input or a later call. */
export const voteSchema = z.object({
  by: z.string(),
  roles: z.array(z.string()).optional(),
  /** It came with `always`. */
  always: z.boolean().optional(),
  /** It was cast by an `always` on an earlier call. */
  granted: z.boolean().optional(),
});
export type Vote = z.infer<typeof voteSchema>;

export const grantSchema = voteSchema
  .pick({ by: true, roles: true })
  .extend({ agent: z.string(), toolName: z.string() });
export type Grant = z.infer<typeof grantSchema>;
