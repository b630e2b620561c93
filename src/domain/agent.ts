import { z } from 'zod';
import type { Model } from './model.ts';
import { count, functionOf, optionsOf, parse, timerMs } from './options.ts';
import { type RetryOptions, retrySchema } from './retry.ts';
import { type Tools, toolSchema } from './tool.ts';

export interface Agent {
  model: Model;
  instructions?: string;
  tools?: Tools;
  /** Model steps in one turn. Default 50; past it the turn fails with 'step_limit'. */
  maxSteps?: number;
  /** A model stream that is silent this long is abandoned and retried. Default 5 min. */
  idleTimeoutMs?: number;
  /** For a failed model step. Default 5 attempts. */
  retry?: RetryOptions;
}

export const agentSchema = optionsOf({
  model: functionOf<Model>(),
  instructions: z.string().optional(),
  tools: z.record(z.string().min(1), toolSchema).optional(),
  maxSteps: count.optional(),
  idleTimeoutMs: timerMs.optional(),
  retry: retrySchema.optional(),
});

/** Checks an agent's options and those of its tools. */
export function defineAgent(agent: Agent): Agent {
  parse(agentSchema, agent, 'agent');
  return agent;
}
