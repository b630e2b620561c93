import { once } from 'node:events';
import { mkdirSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect } from 'vitest';
import { test } from './support.js';

const SECRET = { TURNKEEPER_JWT_SECRET: 'a secret of more than thirty-two characters' };

/** Its tool runs until a line comes in on stdin. */
const SLOW_AGENT = `
  import { once } from 'node:events';
  import { scriptedModel } from 'turnkeeper/testing';
  import { z } from 'zod';
  const run = async (): Promise<string> => (console.log('paying'), String(await once(process.stdin, 'data')));
  export const agents = {
    support: {
      model: scriptedModel([{ type: 'tool-call', toolName: 'pay', input: {} }, 'Done']),
      tools: { pay: { description: 'Pay', input: z.object({}), approval: false, run } },
    },
  };
  export const limits = { messageBytes: 10 };
  setInterval(() => {}, 1000);`;

async function api(url, token, path, body) {
  const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
  const response = await fetch(`${url}/v1${path}`, {
    headers,
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
  });
  return response.json();
}

describe.concurrent('long-running commands', () => {
  test('on SIGTERM a worker stores the receipt of a call in flight, then exits with 0', async ({
    open,
    cliOn,
    project,
  }) => {
    const desk = await open();
    project.write('agents.ts', SLOW_AGENT);
    const worker = cliOn(desk).start(['worker', 'agents.ts']);
    const turn = await desk.submit();
    await worker.prints(/paying/);
    worker.child.kill('SIGTERM');
    await worker.prints(/Stopping/, 'stderr');
    worker.child.stdin.write('paid');
    expect(await worker.ended).toMatchObject({ code: 0 });
    expect((await desk.keeper.getTurn(turn)).calls).toMatchObject([{ status: 'succeeded', output: 'paid' }]);
  });

  test('a worker outlives the reader of its output', async ({ open, cliOn, project }) => {
    const desk = await open();
    project.write('agents.ts', SLOW_AGENT);
    const { child, prints, ended } = cliOn(desk).start(['worker', 'agents.ts']);
    await prints(/Running/);
    child.stdout.destroy();
    const turn = await desk.submit();
    await desk.fact(turn, 'call.dispatched');
    child.stdin.write('paid');
    expect(await Promise.race([desk.ended(turn), ended])).toMatchObject({ text: 'Done' });
  });

  test('no copy of a module is left in the temporary folder', async ({ open, cliOn, project }) => {
    const temporary = join(project.dir, 'tmp');
    mkdirSync(temporary);
    project.write('tmp/options.ts', `export const password: string = 'secret';`);
    const cli = cliOn(await open(), { TMPDIR: temporary });
    expect(await cli('status', '--module', 'tmp/options.ts')).toMatchObject({ code: 0 });
    expect(readdirSync(temporary)).toEqual(['options.ts']);
  });

  test("--audience holds beside a module's jwt", async ({ open, cliOn, project }) => {
    project.write(
      'options.mjs',
      'export const server = { jwt: { secret: process.env.TURNKEEPER_JWT_SECRET } };',
    );
    const cli = cliOn(await open(), SECRET);
    const server = cli.start(['serve', 'options.mjs', '--audience', 'desk', '--port', '0']);
    const { token } = await cli.json('token', 'kim');
    const [url] = await server.prints(/http:\S+(?=\n)/);
    expect(await api(url, token, '/session')).toMatchObject({ code: 'unauthorized' });
  });

  test("serve takes the tokens of `token`, and keeps to the module's limits", async ({
    open,
    cliOn,
    project,
  }) => {
    project.write('agents.ts', SLOW_AGENT);
    const cli = cliOn(await open(), SECRET);
    const server = cli.start(['serve', 'agents.ts', '--no-worker', '--port', '0']);
    const { token } = await cli.json('token', 'kim', '--role', 'approver', '--tenant', 'acme');
    const [url] = await server.prints(/http:\/\/127\.0\.0\.1:\d+(?=\n)/);

    expect(await api(url, token, '/session')).toMatchObject({
      id: 'kim',
      roles: ['approver'],
      tenant: 'acme',
    });
    expect(
      await cli('submit', 'support', 'c1', 'More than ten bytes', '--module', 'agents.ts'),
    ).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('limits.messageBytes'),
    });
    expect(
      await api(url, token, '/conversations/c1/turns', { agent: 'support', input: 'More than ten bytes' }),
    ).toMatchObject({
      code: 'too_large',
    });
    expect(await server.stop()).toMatchObject({ code: 0, stdout: `Listening at ${url}\n` });
  });

  test("a worker delivers its module's webhooks", async ({ open, cliOn, project, cleanUp }) => {
    const receiver = createServer().listen(0, '127.0.0.1');
    cleanUp(() => receiver.close());
    await once(receiver, 'listening');
    const webhook = {
      url: `http://127.0.0.1:${receiver.address().port}`,
      secret: `whsec_${'A'.repeat(32)}`,
      types: ['turn.ended'],
    };
    project.write(
      'agents.cjs',
      `exports.agents = { support: { async *model() {} } }; exports.webhooks = [${JSON.stringify(webhook)}];`,
    );
    const desk = await open();
    const { turnId } = await desk.submit();
    const delivered = once(receiver, 'request');
    await cliOn(desk)
      .start(['worker', 'agents.cjs'])
      .prints(/Running/);
    const [request, response] = await delivered;
    expect(await json(request)).toMatchObject({ type: 'turn.ended', turn: { turnId } });
    response.end();
  });

  test('a module that throws is named with its line', async ({ cliOn, project }) => {
    project.write('agents.ts', `import { defineAgent } from 'turnkeeper';\n\ndefineAgent({ modle: 1 });`);
    expect(await cliOn()('worker', 'agents.ts')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/Did you mean "model".*agents\.ts:3/s),
    });
  });

  test('dev keeps a request and its link through a restart, and its data to itself', async ({ cliOn }) => {
    const cli = cliOn();
    async function startDev() {
      const dev = cli.start(['dev', '--port', '0', '--json']);
      return { ...dev, ...JSON.parse(await dev.prints(/.*\n/)) };
    }
    const first = await startDev();
    expect(first.signInUrl).toBe(`${first.url}/#token=${first.token}`);
    const submission = { agent: 'support', turnId: 't1', input: 'Refund order 42' };
    await api(first.url, first.token, '/conversations/c1/turns', submission);
    const { calls } = await api(first.url, first.token, '/conversations/c1/turns/t1/wait');
    expect(await cli('dev', '--port', '0')).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('Another'),
    });
    expect(await first.stop('SIGINT')).toMatchObject({ code: 0 });

    const { url } = await startDev();
    await api(url, first.token, `/conversations/c1/turns/t1/calls/${calls[1].callId}/approve`, {});
    expect(await api(url, first.token, '/conversations/c1/turns/t1/wait?until=ended')).toMatchObject({
      text: expect.stringContaining('$120 for order 42 is on its way'),
    });
  });
});
