// The real provider packages, under both majors of `ai`, against stand-ins. A refused request fails its test.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, inject } from 'vitest';
import { z } from 'zod';
import { by, tool } from '../support/desk.js';
import { eventsUntil } from '../support/signals.js';
import { majors } from './majors.js';
import { test } from './provider-desk.js';
import { CUT, startProvider, wires } from './providers/stand-in.js';

const pay = (amount, id = 'call_0') => ({ id, name: 'pay', input: { amount } });
const paying = (...calls) => ({ thinking: 'They want to pay.', text: ['One ', 'moment.'], calls });
const payTool = (options) =>
  tool({ input: z.object({ amount: z.number() }), run: ({ amount }) => `paid ${amount}`, ...options });
const saying = (text) => expect.objectContaining({ text: expect.stringContaining(text) });
const committed = (text) => ({ status: 'committed', text });

const rows = majors.flatMap((sdk) => Object.keys(wires).map((wire) => [wire, sdk.major, sdk]));

describe.for(rows)('%s, with ai %i', ([wire, , sdk]) => {
  test('approve, after a worker restart: reasoning and its signature go back', async ({ staff }) => {
    const tools = { pay: payTool() };
    const desk = await staff(sdk, wire, [paying(pay(5)), 'Paid.'], { tools, instructions: 'Be brief.' });
    const { calls } = await desk.ask();
    await desk.worker.close();
    await desk.keeper.approve(calls[0], by);
    await desk.startWorker();

    expect(await desk.ended(calls[0])).toMatchObject({
      ...committed('Paid.'),
      finishReason: 'stop',
      usage: { inputTokens: 20, outputTokens: 10 },
    });
    expect(tools.pay.runs).toHaveLength(1);
    expect(desk.provider.results()).toEqual([{ id: 'call_0', text: expect.stringContaining('paid 5') }]);
    const sent = JSON.stringify(desk.provider.requests[1]);
    expect(sent).toMatch(wire === 'chat' ? /One moment\./ : /They want to pay\..*One moment\./);
    expect(sent).toContain('Be brief.');
  });

  test('deny and edit: the model is told of each, in its own order', async ({ staff }) => {
    const tools = { pay: payTool() };
    const desk = await staff(sdk, wire, [paying(pay(7, 'a'), pay(100, 'b')), 'Done.'], { tools });
    const turn = await desk.ask();
    await desk.keeper.approve(turn.calls[1], { ...by, input: { amount: 40 } });
    await desk.keeper.deny(turn.calls[0], { ...by, reason: 'Not that one' });

    expect(await desk.ended(turn)).toMatchObject(committed('Done.'));
    expect(tools.pay.runs.map(({ input }) => input)).toEqual([{ amount: 40 }]);
    expect(desk.provider.results()).toEqual([saying('Not that one'), saying('paid 40')]);
    expect(desk.provider.results()[1].text).toContain('edited');
  });

  test('an id that the provider uses twice goes back as two', async ({ staff }) => {
    const tools = { pay: payTool({ approval: false }) };
    const desk = await staff(sdk, wire, [paying(pay(5)), paying(pay(900)), 'Done.'], { tools });
    expect(await desk.ask()).toMatchObject(committed('Done.'));
    const [first, second] = desk.provider.results();
    expect([first, second]).toEqual([saying('paid 5'), saying('paid 900')]);
    expect(second.id).not.toBe(first.id);
  });

  test('cancel, while waiting and mid-stream: the request is aborted, and the next turn works', async ({
    staff,
  }) => {
    const steps = [paying(pay(5)), { thinking: 'Hm.', text: ['Half', CUT], cut: 'hang' }, 'Hello.'];
    const desk = await staff(sdk, wire, steps, { tools: { pay: payTool() } });
    await desk.keeper.cancel(await desk.ask());

    const turn = await desk.submit();
    await eventsUntil(desk.keeper.watch('c1', { after: turn.cursor }), ({ text }) => text === 'Half');
    await desk.keeper.cancel(turn);
    await desk.provider.hangUps[0];
    expect(await desk.ended(turn)).toMatchObject({ status: 'cancelled', text: 'Half' });

    expect(await desk.ask()).toMatchObject(committed('Hello.'));
    expect(desk.provider.results()).toEqual([saying('cancelled')]);
  });

  test('a stream that is reset, closed early or ended by an error is run again', async ({ staff }) => {
    const broken = ['reset', 'close', 'error'].map((cut) => ({ text: ['Half', CUT], cut }));
    const desk = await staff(sdk, wire, [...broken, 'Whole.']);
    expect(await desk.ask()).toMatchObject(committed('Whole.'));
    expect(desk.provider.requests).toHaveLength(4);
  });

  test('a stream that breaks after a call keeps that call', async ({ staff }) => {
    const tools = { pay: payTool() };
    const desk = await staff(sdk, wire, [{ ...paying(pay(5), pay(6, CUT)), cut: 'close' }, 'Done.'], {
      tools,
    });
    expect(await desk.ended(await desk.approved())).toMatchObject(committed('Done.'));
    expect(desk.provider.results()).toEqual([saying('cut off')]);
    expect(tools.pay.runs).toHaveLength(1);
  });

  test('a rate limit spends no attempt, and overload spends one', async ({ staff }) => {
    const limited = { error: 'rateLimit', headers: { 'retry-after': '0' } };
    const overloaded = { error: 'overloaded' };
    const steps = [limited, limited, overloaded, 'Through.', overloaded];
    const desk = await staff(sdk, wire, steps, { retry: { attempts: 2, backoffMs: 1 } });
    expect(await desk.ask()).toMatchObject(committed('Through.'));
    expect(await desk.ask()).toMatchObject({
      status: 'failed',
      error: { message: expect.stringMatching(/overloaded/i) },
    });
    expect(desk.provider.requests).toHaveLength(6);
  });

  test.for(['quota', 'badKey'])('%s fails the turn at once', async (error, { staff }) => {
    const desk = await staff(sdk, wire, [{ error }]);
    const { message } = wires[wire].errors[error][1].error;
    expect(await desk.ask()).toMatchObject({ status: 'failed', error: { code: 'model_error', message } });
    expect(desk.provider.requests).toHaveLength(1);
  });

  test('after a context overflow, the oldest turn is left out', async ({ staff }) => {
    const desk = await staff(sdk, wire, ['First.', { error: 'overflow' }, 'Second.']);
    await desk.ask('The oldest');
    expect(await desk.ask('The newest')).toMatchObject(committed('Second.'));
    expect(JSON.stringify(desk.provider.requests[2])).not.toContain('The oldest');
  });

  test('empty replies, broken arguments and half an emoji leave the conversation usable', async ({
    staff,
  }) => {
    const tools = { pay: payTool({ approval: false, run: () => 'half \ud83d' }) };
    // Gemini's arguments are always an object.
    const broken = { id: 'x', name: 'pay', input: wire === 'google' ? { amount: 'Os' } : '{"amount":"Os' };
    const steps = [{ text: [' '], calls: [broken, pay(5)] }, { thinking: 'Nothing to say.' }, 'Fine.'];
    const desk = await staff(sdk, wire, steps, { tools });
    expect(await desk.ask('half \ud83d')).toMatchObject({
      status: 'committed',
      calls: [{ status: 'failed' }, { status: 'succeeded' }],
    });
    expect(await desk.ask()).toMatchObject(committed('Fine.'));
  });

  test("the agent's output schema reaches the provider, optional fields and all", async ({ staff }) => {
    const output = z.object({ verdict: z.string(), footnote: z.string().optional() });
    const desk = await staff(sdk, wire, [{ text: ['{"verdict"', ':"yes"}'] }], { output });
    expect(await desk.ask()).toMatchObject({ status: 'committed', output: { verdict: 'yes' } });
    expect(JSON.stringify(desk.provider.requests[0])).toContain('"footnote"');
  });
});

test.for(Object.keys(wires))(
  '%s gets its signatures back after a worker was killed',
  async (wire, { staff, cleanUp }) => {
    const tools = { pay: payTool() };
    const desk = await staff(majors.at(-1), wire, [paying(pay(5)), 'Paid.'], { tools });
    await desk.worker.close();
    const args = [inject('redisUrl'), desk.namespace, wire, desk.provider.url];
    const child = fork(new URL('provider-worker.js', import.meta.url), args, { execArgv: [] });
    cleanUp(() => child.kill('SIGKILL'));
    const { calls } = await desk.ask();
    child.kill('SIGKILL');
    await once(child, 'exit');

    await desk.keeper.approve(calls[0], by);
    await desk.startWorker();
    expect(await desk.ended(calls[0])).toMatchObject(committed('Paid.'));
    expect(tools.pay.runs).toHaveLength(1);
    expect(JSON.stringify(desk.provider.requests[1])).toContain(
      wire === 'chat' ? 'One moment.' : 'They want to pay.',
    );
  },
);

describe.for(Object.keys(wires))('the %s stand-in', (wire) => {
  const { ai, providers } = majors.at(-1);
  const user = (content) => ({ role: 'user', content: [{ type: 'text', text: content }] });
  const call = { type: 'tool-call', toolCallId: 'a', toolName: 'pay', input: {} };
  const result = { ...call, type: 'tool-result', output: { type: 'text', value: 'ok' } };
  const exchange = [
    { role: 'assistant', content: [call] },
    { role: 'tool', content: [result] },
  ];
  const forged = {
    anthropic: { signature: 'forged' },
    openai: { itemId: 'rs_1', reasoningEncryptedContent: 'forged' },
  };
  const thought = {
    role: 'assistant',
    content: [{ type: 'reasoning', text: 'Hm.', providerOptions: forged }],
  };

  test.for([
    ['a call without a result', [user('Hi'), exchange[0], user('Hi')], /have the results|signature/],
    ['an id used twice', [user('Hi'), ...exchange, ...exchange], /used twice/],
    ['half an emoji', [user('\ud83d')], /surrogate/],
    ...(wire === 'responses' ? [] : [['an empty block', [user('')], /empty/]]),
    ...(wire === 'chat'
      ? []
      : [['a bad signature', [user('Hi'), thought, ...exchange], /signature|encrypted/]]),
  ])('refuses %s', async ([, prompt, flaw], { cleanUp }) => {
    const provider = await startProvider(wire, 'Accepted.');
    cleanUp(() => provider.close());
    const model = wires[wire].model(providers, { baseURL: provider.url, apiKey: 'test' });
    const error = await model
      .doStream({ prompt, providerOptions: { openai: { store: false } } })
      .catch((thrown) => thrown);
    expect(ai.APICallError.isInstance(error)).toBe(true);
    expect(error).toMatchObject({ statusCode: 400, message: expect.stringMatching(flaw) });
  });
});
