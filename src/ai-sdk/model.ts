import { jsonSchema, type LanguageModel, Output, streamText, type ToolSet } from 'ai';
import { type Model, ModelError, type ModelPart, type ModelRequest } from '../index.ts';
import { asModelError } from './model-errors.ts';
import { modelParts } from './model-parts.ts';
import { toModelMessages, withoutEarlierFiles } from './prompt.ts';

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
export type ModelSettings = Omit<Call, (typeof RESERVED)[number]>;

/** Any AI SDK language model as an agent's `model`. Each step is one request to the provider. */
export function fromAiSdk(model: LanguageModel, settings: ModelSettings = {}): Model {
  const reserved = RESERVED.find((name) => name in settings);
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
    providerOptions: {
      ...settings.providerOptions,
      openai: { ...openAiDefaults(model), ...settings.providerOptions?.openai },
    },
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

  return async function* (request) {
    let hasBegun = false;
    try {
      for await (const part of step(request)) {
        hasBegun = true;
        yield part;
      }
    } catch (thrown) {
      // A file that the provider refuses, or a link that has expired, would fail every later turn too.
      const error = asModelError(thrown);
      const messages = !hasBegun && isRefusal(error) && withoutEarlierFiles(request.messages);
      if (!messages) throw error;
      try {
        yield* step({ ...request, messages });
      } catch (again) {
        throw asModelError(again);
      }
    }
  };
}

const isRefusal = (error: ModelError) => !error.retryable && !error.contextOverflow;

function openAiDefaults(model: LanguageModel) {
  return {
    // Strict mode refuses a schema with an optional field. The keeper checks the answer itself.
    strictJsonSchema: false,
    // Stored items are sent back as mere ids, and OpenAI may drop them before a parked turn goes on.
    ...(typeof model !== 'string' && model.provider.endsWith('.responses') && { store: false }),
  };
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
