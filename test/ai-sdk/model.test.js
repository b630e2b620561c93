import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, vi } from 'vitest';
import { tool } from '../support/desk.js';
import { majors } from './majors.js';
import { test } from './provider-desk.js';
import { startProvider, wires } from './providers/stand-in.js';

const PNG = 'iVBORw0KGgoAAAANSUhEUg==';
const file = (mediaType, url) => ({ type: 'file', mediaType, url });
const hello = { turnId: 't1', role: 'user', parts: [{ type: 'text', text: 'A secret' }] };

async function step(model, request) {
  const parts = [];
  for await (const part of model({ messages: [hello], tools: [], ...request })) parts.push(part);
  return parts;
}

describe.for(majors)('fromAiSdk, with ai $major', (sdk) => {
  const { adapter, providers } = sdk;

  async function errorFrom(wire, answer, cleanUp) {
    const provider = await startProvider(wire, answer);
    cleanUp(() => provider.close());
    const model = adapter.fromAiSdk(wires[wire].model(providers, { baseURL: provider.url, apiKey: 'test' }));
    return step(model).catch((error) => error);
  }

  test.for([
    ['seconds', 'anthropic', { 'retry-after': '7' }, 7000],
    ['milliseconds', 'chat', { 'retry-after': '1', 'retry-after-ms': '250' }, 250],
    ['a date that has passed', 'responses', { 'retry-after': new Date(0).toUTCString() }, 0],
    ['RetryInfo', 'google', {}, 20],
    ['nothing', 'anthropic', {}, 5000],
    ['nonsense', 'anthropic', { 'retry-after': 'soon' }, 5000],
  ])('waits out a rate limit that names %s', async ([, wire, headers, retryAfterMs], { cleanUp }) => {
    expect(await errorFrom(wire, { error: 'rateLimit', headers }, cleanUp)).toMatchObject({ retryAfterMs });
  });

  test('prints nothing of a failed request', async ({ cleanUp }) => {
    const printed = vi.spyOn(console, 'error');
    cleanUp(() => printed.mockRestore());
    expect(await errorFrom('anthropic', { error: 'badKey' }, cleanUp)).toMatchObject({ retryable: false });
    expect(printed).not.toHaveBeenCalled();
  });

  test('a provider that is down is retried, and a missing key is not', async ({ cleanUp }) => {
    const provider = await startProvider('chat', 'Hello.');
    provider.close();
    vi.stubEnv('OPENAI_API_KEY', undefined);
    cleanUp(() => vi.unstubAllEnvs());
    const ask = (apiKey) =>
      step(adapter.fromAiSdk(wires.chat.model(providers, { baseURL: provider.url, apiKey })));
    await expect(ask('test')).rejects.toMatchObject({ retryable: true, retryAfterMs: undefined });
    await expect(ask()).rejects.toMatchObject({ retryable: false, message: expect.stringContaining('key') });
  });

  test('refuses a setting that the agent owns', () => {
    expect(() => adapter.fromAiSdk('a/model', { system: 'Be brief.' })).toThrow(/"system".*instructions/);
    expect(() => adapter.fromAiSdk('a/model', { maxRetries: 0, system: undefined })).not.toThrow();
  });

  test('call settings and cache breakpoints reach the provider', async ({ staff }) => {
    const providerMetadata = { anthropic: { cacheControl: { type: 'ephemeral' } } };
    const desk = await staff(sdk, 'anthropic', ['Hello.'], {
      settings: { temperature: 0.25, maxOutputTokens: 77, providerOptions: {} },
      prepare: (messages) =>
        messages.map((message) => ({ ...message, parts: [{ ...message.parts[0], providerMetadata }] })),
    });
    await desk.ask();
    expect(desk.provider.requests).toMatchObject([
      {
        temperature: 0.25,
        max_tokens: 77,
        messages: [{ content: [{ cache_control: { type: 'ephemeral' } }] }],
      },
    ]);
  });

  test("the provider's own tool is not a call of ours, and goes back with its result", async ({ staff }) => {
    const tools = { web_search: providers.anthropic.tools.webSearch_20250305() };
    const search = { url: 'https://example.com/news', title: 'News' };
    const desk = await staff(sdk, 'anthropic', [{ search, text: ['Found.'] }, 'Yes.'], {
      settings: { tools },
    });
    const turn = await desk.ask();
    expect(turn).toMatchObject({ status: 'committed', calls: [] });
    expect(adapter.toUIMessages([turn])[1].parts).toMatchObject([
      { type: 'step-start' },
      { type: 'tool-web_search', state: 'output-available', providerExecuted: true },
      { type: 'source-url', ...search },
      { type: 'text', text: 'Found.' },
    ]);

    await desk.ask();
    expect(desk.provider.requests[1].messages[1].content).toMatchObject([
      { type: 'server_tool_use' },
      { type: 'web_search_tool_result', content: [search] },
      { type: 'text' },
    ]);
  });

  test("a provider's call that never got its result is left out of later turns", async ({ staff }) => {
    const value = {
      type: 'tool-call',
      toolCallId: 's1',
      toolName: 'web_search',
      input: {},
      providerExecuted: true,
    };
    const parts = [
      { type: 'provider', value },
      { type: 'provider', value: 7 },
      { type: 'text', text: 'Cut.' },
    ];
    const prepare = (messages) => [hello, { turnId: 't1', role: 'assistant', parts }, ...messages];
    const desk = await staff(sdk, 'anthropic', ['Hello.'], { prepare });
    await desk.ask();
    expect(desk.provider.requests[0].messages[1].content).toMatchObject([{ text: 'Cut.' }]);
  });

  test("another provider's call id is not sent on", async ({ staff }) => {
    const desk = await staff(sdk, 'anthropic', ['Hello.']);
    const id = 'functions.pay:0';
    const messages = [
      { role: 'user', content: 'Pay' },
      { role: 'assistant', tool_calls: [{ id, function: { name: 'pay', arguments: '{}' } }] },
      { role: 'tool', tool_call_id: id, content: 'paid' },
    ];
    await desk.keeper.importConversation({ conversationId: 'c1', messages });
    await desk.ask();
    expect(desk.provider.results()).toEqual([{ id: expect.stringMatching(/^[\w-]+$/), text: 'paid' }]);
  });

  test('an image that the model makes is stored, and goes back', async ({ staff }) => {
    const inlineData = { mimeType: 'image/png', data: PNG };
    const desk = await staff(sdk, 'google', [{ inlineData, text: ['Here.'] }, 'Yes.']);
    const [, reply] = adapter.toUIMessages([await desk.ask()]);
    expect(reply.parts).toContainEqual(file('image/png', `data:image/png;base64,${PNG}`));
    await desk.ask();
    expect(desk.provider.requests[1].contents[1].parts).toContainEqual({ inlineData });
  });

  test.for(Object.keys(wires))("%s is shown a tool's image as an image", async (wire, { staff }) => {
    const files = [{ mediaType: 'image/png', url: `data:image/png;base64,${PNG}` }];
    const look = tool({ effect: 'read', run: () => ({ type: 'content', text: 'A chart', files }) });
    const desk = await staff(sdk, wire, [{ calls: [{ id: 'a', name: 'look', input: {} }] }, 'Seen.'], {
      tools: { look },
    });
    expect(await desk.ask()).toMatchObject({ text: 'Seen.' });
    expect(desk.provider.results()[0].text).toMatch(/A chart/);
    expect(desk.provider.results()[0].text).not.toContain(PNG);
    expect(JSON.stringify(desk.provider.requests[1])).toContain(PNG);
  });

  test('an image too large to store is not shown as base64', async ({ staff }) => {
    const files = [{ mediaType: 'image/png', url: `data:image/png;base64,${'A'.repeat(5_000_000)}` }];
    const look = tool({ effect: 'read', run: () => ({ type: 'content', text: 'A chart', files }) });
    const desk = await staff(sdk, 'chat', [{ calls: [{ id: 'a', name: 'look', input: {} }] }, 'Seen.'], {
      tools: { look },
    });
    await desk.ask();
    expect(desk.provider.results()[0].text).toMatch(/A chart.*too large/);
    expect(desk.provider.results()[0].text).not.toContain('AAAA');
  });

  test("the worker does not fetch a user's URL, and a refused file spoils one turn only", async ({
    staff,
    cleanUp,
  }) => {
    const fetched = [];
    const host = createServer((request, response) => void response.end(String(fetched.push(request.url))));
    await once(host.listen(0, '127.0.0.1'), 'listening');
    cleanUp(() => host.close());
    const url = `http://127.0.0.1:${host.address().port}/a`;
    const desk = await staff(sdk, 'chat', ['Seen.']);

    expect(await desk.ask([file('image/png', url)])).toMatchObject({ status: 'committed' });
    expect(desk.provider.requests[0].messages[0].content).toMatchObject([{ image_url: { url } }]);
    // This API takes no PDF by its URL, which is when the SDK would download it.
    expect(await desk.ask([file('application/pdf', url)])).toMatchObject({
      status: 'failed',
      error: { message: expect.stringMatching(/PDF.*not supported/) },
    });
    expect(await desk.ask()).toMatchObject({ status: 'committed' });
    expect(JSON.stringify(desk.provider.requests.at(-1))).toContain('left out');
    expect(fetched).toEqual([]);
  });

  test('a refused file costs no newer one, and the turn says that it was left out', async ({ staff }) => {
    const desk = await staff(sdk, 'chat', ['Seen.']);
    await desk.ask([file('application/zip', 'data:application/zip;base64,AQID')]);
    await desk.ask([file('image/png', `data:image/png;base64,${PNG}`)]);
    const { messages } = await desk.ask('And its colour?');
    expect(JSON.stringify(desk.provider.requests.at(-1))).toContain(PNG);
    expect(messages[1].parts).toMatchObject([
      { value: { type: 'files-left-out', because: expect.stringContaining('application/zip') } },
      { text: 'Seen.' },
    ]);
  });

  test('a bad key is not put down to a file', async ({ staff }) => {
    const desk = await staff(sdk, 'chat', ['Seen.', { error: 'badKey' }, 'Blind.']);
    await desk.ask([file('image/png', `data:image/png;base64,${PNG}`)]);
    expect(await desk.ask()).toMatchObject({ status: 'failed' });
  });
});
