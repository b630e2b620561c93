import { z } from 'zod';
import type { Agent } from '../domain/agent.ts';
import type { Json } from '../domain/json.ts';
import type { Model, ModelRequest } from '../domain/model.ts';
import { DEFAULT_BACKOFF_MS } from '../domain/retry.ts';
import type { Tool } from '../domain/tool.ts';

/** An agent with its defaults filled in. */
export interface ServedAgent {
  model: Model;
  instructions: string | undefined;
  /** A Map, because the model chooses the name: 'constructor' must not be a tool. */
  tools: ReadonlyMap<string, Tool>;
  toolSpecs: ModelRequest['tools'];
  maxSteps: number;
  idleTimeoutMs: number;
  retry: { attempts: number; backoffMs: number };
}

export function serve(agent: Agent): ServedAgent {
  const tools = new Map<string, Tool>(Object.entries(agent.tools ?? {}));
  return {
    model: agent.model,
    instructions: agent.instructions,
    tools,
    toolSpecs: [...tools].map(([name, { description, input }]) => ({
      name,
      description,
      // Without these two, zod throws on transforms and dates.
      inputSchema: z.toJSONSchema(input, { io: 'input', unrepresentable: 'any' }) as Json,
    })),
    maxSteps: agent.maxSteps ?? 50,
    idleTimeoutMs: agent.idleTimeoutMs ?? 5 * 60_000,
    retry: { attempts: agent.retry?.attempts ?? 5, backoffMs: agent.retry?.backoffMs ?? DEFAULT_BACKOFF_MS },
  };
}
