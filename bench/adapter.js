// What fromAiSdk adds to a model step, beside the streamText that it calls. The model is a mock that never waits.
import { jsonSchema, streamText } from 'ai';
import { fromAiSdk } from '../dist/ai-sdk/index.js';
import { quantile, timed } from './stage.js';

const LONG_REPLY = 2000;
const inputSchema = { type: 'object', properties: { text: { type: 'string' } } };
const specs = Array.from({ length: 10 }, (_, n) => ({
  name: `tool${n}`,
  description: 'A tool',
  inputSchema,
}));

function mockModel(tokens) {
  const parts = [
    { type: 'text-start', id: '0' },
    ...Array.from({ length: tokens }, () => ({ type: 'text-delta', id: '0', delta: 'word ' })),
    { type: 'text-end', id: '0' },
    { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } },
  ];
  const doStream = async () => ({ stream: ReadableStream.from(parts) });
  return { specificationVersion: 'v4', provider: 'mock', modelId: 'mock', supportedUrls: {}, doStream };
}

/** Both ways to run one step. Each is given the same history, in its own form. */
function contenders({ tokens = 1, historyTurns = 0, outputSchema }) {
  const roles = Array.from({ length: 2 * historyTurns + 1 }, (_, at) => (at % 2 ? 'assistant' : 'user'));
  const parts = [{ type: 'text', text: 'word '.repeat(40) }];
  const model = mockModel(tokens);
  const { signal } = new AbortController();
  const call = {
    model,
    messages: roles.map((role) => ({ role, content: parts })),
    tools: Object.fromEntries(
      specs.map(({ name, description }) => [name, { description, inputSchema: jsonSchema(inputSchema) }]),
    ),
    abortSignal: signal,
  };
  const messages = roles.map((role, at) => ({ turnId: `t${at >> 1}`, role, parts }));
  const adapted = fromAiSdk(model);

  async function drain(stream) {
    let seen = 0;
    for await (const { text } of stream) if (text) seen++;
    if (seen !== tokens) throw new Error(`${seen} of ${tokens} tokens came through`);
  }
  return [
    () => drain(streamText(call).fullStream),
    () => drain(adapted({ messages, tools: specs, outputSchema, signal })),
  ];
}

/** The two take turns, so that they share any noise. The first half warms up. */
async function compare(what, seconds, shape) {
  console.error(what);
  const runs = contenders(shape);
  const samples = runs.map(() => []);
  for (const end = performance.now() + seconds * 1000; performance.now() < end;) {
    for (const [at, run] of runs.entries()) samples[at].push(await timed(run));
  }
  const [streamTextUs, fromAiSdkUs] = samples.map(
    (ms) => (quantile(ms.slice(ms.length >> 1), 0.5) * 1000) / (shape.tokens ?? 1),
  );
  return { what, streamTextUs, fromAiSdkUs, ratio: fromAiSdkUs / streamTextUs };
}

export const adapter = async ({ seconds }) => [
  await compare('a step of one token, 10 tools', seconds, {}),
  await compare('the same after 200 turns', seconds, { historyTurns: 200 }),
  await compare(`a token, of ${LONG_REPLY}`, seconds, { tokens: LONG_REPLY }),
  await compare('the same, with an output schema', seconds, {
    tokens: LONG_REPLY,
    outputSchema: inputSchema,
  }),
];
