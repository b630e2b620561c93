import { describe, expect } from 'vitest';
import { ModelError } from '../../src/index.ts';
import { tool } from '../support/desk.js';
import { call, inTurn, scripted } from '../support/model.js';
import { gate } from '../support/signals.js';
import { test } from './support.js';

describe.concurrent('turns', () => {
  test('submit reads stdin, and is safe to repeat under one id', async ({ open, cliOn }) => {
    const model = scripted('Hello');
    const desk = await open({ model });
    const cli = cliOn(desk);
    const args = ['submit', 'support', 'c1', '-', '--turn', 't1', '--context', '{"plan":"gold"}', '--wait'];
    const submit = (input) => cli.start([...args, '--tenant', 'acme'], { input }).ended;

    expect(await submit('\ufeffHi')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('t1: committed'),
    });
    expect([(await submit('Hi')).code, (await submit('Other')).code]).toEqual([0, 4]);
    expect(model.requests).toMatchObject([
      {
        context: { plan: 'gold' },
        requester: 'ana',
        tenant: 'acme',
        messages: [{ parts: [{ text: 'Hi' }] }],
      },
    ]);
  });

  test('a wait that runs out says why, and the turn can be cancelled', async ({ open, cliOn }) => {
    const cli = cliOn(await open());
    expect(await cli('submit', 'suport', 'c1', 'Hi', '--timeout', '50ms')).toMatchObject({
      code: 6,
      stderr: expect.stringContaining('no worker serves agent "suport"'),
    });
    expect(await cli.json('cancel', 'c1')).toMatchObject({ exit: 0, status: 'cancelled' });
  });

  test('status and cancel do not take a later turn for the one under way', async ({ open, cliOn }) => {
    const desk = await open({ model: scripted(call('pay'), 'Done'), tools: { pay: tool() } });
    const cli = cliOn(desk);
    const { turnId } = await desk.ask();
    const queued = await desk.submit();
    expect(await cli.json('status', 'c1')).toMatchObject({ turnId });
    expect(await cli('cancel', 'c1')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(queued.turnId),
    });
    await cli('cancel', 'c1', queued.turnId);
    expect(await cli.json('cancel', 'c1')).toMatchObject({ turnId, status: 'cancelled' });
  });

  test('a failed turn exits with 1, is listed, and can be retried', async ({ open, cliOn }) => {
    const desk = await open({ model: scripted(inTurn('Fine', new ModelError('No key'), 'Back')) });
    const cli = cliOn(desk);
    await desk.ask();
    const failed = await cli.json('submit', 'support', 'c1', 'Hi', '--wait');
    expect(failed).toMatchObject({ exit: 1, error: { code: 'model_error' } });
    expect(await cli.json('turns', '--status', 'failed')).toMatchObject({
      items: [{ turnId: failed.turnId }],
    });
    await cli('retry', 'c1');
    expect(await desk.ended(failed)).toMatchObject({ text: 'Back' });
  });

  test.for([
    ['every command but writes', ['+@all', '-@write']],
    ['read commands alone', ['+@read']],
  ])('a Redis user with %s follows the evidence', async ([, acl], { open, ownRedis, cliOn }) => {
    const { url } = await ownRedis();
    const [receipt, reply] = [gate(), gate()];
    const desk = await open({
      redis: url,
      model: scripted(call('pay'), [reply, 'Done']),
      tools: { pay: tool({ run: () => receipt }) },
    });
    await desk.redis.acl('SETUSER', 'reader', 'on', '>secret', 'allkeys', acl);
    const cli = cliOn(desk, { REDIS_URL: url.replace('//', '//reader:secret@') });
    const evidence = async () => /^evidence +(.*)/m.exec((await cli('status', 'c1')).stdout)[1];

    const turn = await desk.ask();
    const [inbox, refusal] = await Promise.all([
      cli.json('inbox'),
      cli('approve', 'c1', turn.calls[0].callId),
    ]);
    expect([inbox.items.length, refusal.code]).toEqual([1, 4]);
    await desk.keeper.approve(turn.calls[0], { by: 'ana' });
    await desk.fact(turn, 'call.dispatched');
    expect(await evidence()).toMatch(/^pending delivery/);
    receipt.open('paid');
    await desk.fact(turn, 'call.receipt');
    expect(await evidence()).toBe('confirmed result awaiting history');
    reply.open();
    await desk.ended(turn);
    expect(await evidence()).toBe('completed');
    expect(await cli.json('audit')).toMatchObject({ exit: 0, ok: true, turns: 1 });
  });
});
