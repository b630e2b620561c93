import { jsonSchema, type LanguageModel, Output, streamText, type ToolSet } from 'ai';
import type { Model, ModelPart, ModelRequest } from '../index.ts';
import { asModelError, isRefusedContent } from './model-errors.ts';
import { modelParts } from './model-parts.ts';
import { toModelMessages, withFewerFiles } from './prompt.ts';

type Call = Parameters<typeof streamText>[0];
type Schema = Parameters<typeof jsonSchema>[0];

/** What the agent and the keeper decide. */
const RESERVED = [
  'model',
  'prompt',
  'messages',
  'system',
  'instructions',
  'output',
  'stopWhen',
  'maxRetries',
  'streamRetries',
  'abortSignal',
  'toolApproval',
] as const;

/**
 * The options of `streamText`. Nothing in `tools` is executed here: it declares the tools that the provider
 * runs, and says how to present those of the agent's that have the same name.
 */
export type ModelSettings = Omit<Call, (typeof RESERVED)[number]> & { maxRetries?: 0 };

/** Any AI SDK language model as an agent's `model`. Each step is one request to the provider. */
export function fromAiSdk(model: LanguageModel, settings: ModelSettings = {}): Model {
  const reserved = RESERVED.find((name) => (settings as Call)[name]);
  if (reserved) {
    throw new TypeError(
      `fromAiSdk takes no "${reserved}". The agent's instructions, output, maxSteps and retry, ` +
        `and each tool's approval, say that.`,
    );
  }
  const call = {
    // The default would have the worker fetch any URL that a user names. Null leaves it to the provider.
    experimental_download: (files: unknown[]) => Promise.resolve(files.map(() => null)),
    // The default prints the error, with the whole prompt in it.
    onError() {},
    ...settings,
    model,
    maxRetries: 0,
    providerOptions: withOpenAiDefaults(model, settings.providerOptions),
  };

  async function* step(request: ModelRequest): AsyncGenerator<ModelPart> {
    const { instructions, messages, tools, outputSchema, signal } = request;
    const { fullStream } = streamText({
      ...call,
      system: instructions,
      messages: toModelMessages(messages),
      tools: declare(tools, settings.tools),
      output: outputSchema === undefined ? undefined : jsonAsText(outputSchema as Schema),
      abortSignal: signal,
    });
    yield* modelParts(fullStream);
  }

  // A file that the provider refuses, or a link that has expired, would fail every later turn too.
  return async function* (request) {
    let { messages } = request;
    let note: ModelPart | undefined;
    for (let hasBegun = false; ;) {
      try {
        for await (const part of step({ ...request, messages })) {
          if (note && !hasBegun) yield note;
          hasBegun = true;
          yield part;
        }
        return;
      } catch (thrown) {
        const error = asModelError(thrown);
        const fewer = !hasBegun && isRefusedContent(error) && withFewerFiles(messages);
        if (!fewer) throw error;
        messages = fewer;
        note = { type: 'provider', value: { type: 'files-left-out', because: error.message } };
      }
    }
  };
}

function withOpenAiDefaults(model: LanguageModel, options: Call['providerOptions']): Call['providerOptions'] {
  const { provider, modelId } = typeof model === 'string' ? { provider: '', modelId: model } : model;
  // By its API, since createOpenAI takes any name, or by the gateway's id.
  if (!/\.(chat|responses)$/.test(provider) && !modelId.startsWith('openai/')) return options;
  const defaults = {
    // Strict mode refuses a schema with an optional field. The keeper checks the answer itself.
    strictJsonSchema: false,
    // Stored items are sent back as mere ids, and OpenAI may drop them before a parked turn goes on.
    ...(provider.endsWith('.responses') && { store: false }),
  };
  return { ...options, openai: { ...defaults, ...options?.openai } };
}

/** With a bare JSON Schema and no `execute`, the SDK hands each call on as the model wrote it. */
function declare(tools: ModelRequest['tools'], given: ToolSet = {}): ToolSet {
  const declared = new Map<string, object>();
  for (const [name, tool] of Object.entries(given)) {
    declared.set(name, { ...tool, execute: undefined, needsApproval: undefined });
  }
  for (const { name, description, inputSchema } of tools) {
    declared.set(name, {
      ...declared.get(name),
      description,
      inputSchema: jsonSchema(inputSchema as Schema),
    });
  }
  return Object.fromEntries(declared) as ToolSet;
}

/** `Output.object` would parse all the text so far at every token, and hold back what does not parse. */
function jsonAsText(schema: Schema): Call['output'] {
  return { ...Output.text(), responseFormat: Promise.resolve({ type: 'json', schema }) };
}
