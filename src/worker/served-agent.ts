import { z } from 'zod';
import type { Agent } from '../domain/agent.ts';
import { copyJson, hashOf, type Json } from '../domain/json.ts';
import type { Model, ModelRequest } from '../domain/model.ts';
import { DEFAULT_BACKOFF_MS } from '../domain/retry.ts';
import type { Tool } from '../domain/tool.ts';

/** An agent with its defaults filled in. */
export interface ServedAgent {
  model: Model;
  instructions: string | undefined;
  /** A Map, because the model chooses the name: 'constructor' must not be a tool. */
  tools: ReadonlyMap<string, { tool: Tool; schema: Json; schemaHash: string }>;
  toolSpecs: ModelRequest['tools'];
  maxSteps: number;
  idleTimeoutMs: number;
  retry: { attempts: number; backoffMs: number };
}

export function serve(agent: Agent): ServedAgent {
  const tools = new Map(
    Object.entries<Tool>(agent.tools ?? {}).map(([name, tool]) => {
      // Without these two, zod throws on transforms and dates.
      const schema = z.toJSONSchema(tool.input, { io: 'input', unrepresentable: 'any' }) as Json;
      return [name, { tool, schema, schemaHash: hashOf(schema) }];
    }),
  );
  return {
    model: agent.model,
    instructions: agent.instructions,
    tools,
    toolSpecs: [...tools].map(([name, { tool, schema }]) => ({
      name,
      description: tool.description,
      inputSchema: copyJson(schema),
    })),
    maxSteps: agent.maxSteps ?? 50,
    idleTimeoutMs: agent.idleTimeoutMs ?? 5 * 60_000,
    retry: { attempts: agent.retry?.attempts ?? 5, backoffMs: agent.retry?.backoffMs ?? DEFAULT_BACKOFF_MS },
  };
}
