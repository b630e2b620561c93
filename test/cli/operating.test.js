import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { tool } from '../support/desk.js';
import { call, scripted } from '../support/model.js';
import { AS_TERMINAL, test } from './support.js';

const finding = (check, level, text) => ({ check, level, message: expect.stringContaining(text) });
const plain = (conversationId) =>
  JSON.stringify({
    conversationId,
    messages: [
      { role: 'user', content: 'Hi' },
      { role: 'assistant', content: 'Hello' },
    ],
  });

describe.concurrent('doctor', () => {
  test('passes a healthy namespace, and names an agent that nobody serves', async ({ open, cliOn }) => {
    const desk = await open({ model: scripted('Hello') });
    const cli = cliOn(desk);
    const healthy = await cli.json('doctor');
    expect([healthy.exit, healthy.findings.filter(({ level }) => level !== 'ok')]).toEqual([0, []]);
    expect(healthy.findings).toContainEqual(finding('durability', 'ok', 'on disk'));

    await desk.submit('Hi', { agent: 'suport' });
    const [doctor, status] = await Promise.all([cli('doctor'), cli('status')]);
    expect(doctor).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('No worker serves suport, with 1 turn'),
    });
    expect(status.stdout).toMatch(/^workers +1$.*^unserved +suport$.*^suport +0 +on +1 /ms);
  });

  test('explains an unsafe Redis to any user, and then an unreachable one', async ({
    ownRedis,
    open,
    cliOn,
  }) => {
    const server = await ownRedis({ appendfsync: 'everysec' });
    const desk = await open({ redis: server.url, durability: 'unchecked', audited: false });
    await desk.redis.acl('SETUSER', 'watcher', 'on', '>secret', 'allkeys', '+@all', '-@write');
    await desk.redis.acl('SETUSER', 'reader', 'on', '>secret', 'allkeys', '+@read');
    const cli = cliOn(desk, { REDIS_URL: server.url });
    const as = (user) => ['--redis', server.url.replace('//', `//${user}:secret@`)];
    const found = (exit, ...what) => ({ exit, findings: expect.arrayContaining([finding(...what)]) });

    const unsafe = found(1, 'durability', 'problem', '"appendfsync always"');
    expect(await cli.json('doctor')).toMatchObject(unsafe);
    expect(await cli.json('doctor', ...as('watcher'))).toMatchObject(unsafe);
    expect(await cli.json('doctor', ...as('reader'))).toMatchObject(
      found(0, 'durability', 'warning', 'may not read'),
    );
    expect(await cli.json('status', ...as('reader'))).toMatchObject({ exit: 0, conversations: 0 });
    expect(await cli.json('doctor', ...as('stranger'))).toMatchObject(
      found(1, 'redis', 'problem', 'its password'),
    );

    await server.kill();
    const [doctor, submit] = await Promise.all([
      cli('doctor', ...as('reader')),
      cli('submit', 'support', 'c1', 'Hi'),
    ]);
    expect(doctor).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('up and reachable'),
      stderr: '',
    });
    expect([doctor.stdout.includes('secret'), submit.code]).toEqual([false, 5]);
  });
});

describe.concurrent('flow', () => {
  test('a paused agent takes turns, and runs them once it is resumed', async ({ open, cliOn }) => {
    const model = scripted('Hello');
    const desk = await open({ model });
    const cli = cliOn(desk);
    expect((await cli('pause', 'support')).stderr).toBe('');
    const turn = await cli.json('submit', 'support', 'c1', 'Hi', '--priority', 'low');
    expect(await cli.json('status')).toMatchObject({ agents: [{ paused: true, backlog: { turns: 1 } }] });
    expect(model.requests).toEqual([]);
    await cli('resume', 'support');
    expect(await desk.ended(turn)).toMatchObject({ text: 'Hello' });
    expect((await cli('pause', 'suport')).stderr).toContain('no worker serves suport');
  });

  test('an abandoned subscription is found and removed', async ({ open, cliOn }) => {
    const desk = await open();
    const cli = cliOn(desk);
    await (await desk.keeper.subscribe('slack', { types: ['turn.ended'] }, async () => {})).close();
    expect((await cli('doctor')).stdout).toContain('turnkeeper unsubscribe slack');
    await cli('unsubscribe', 'slack');
    expect((await desk.keeper.stats()).subscriptions).toEqual([]);
  });
});

describe.concurrent('data', () => {
  test('an export comes back whole, and only a whole one replaces the file', async ({
    open,
    cliOn,
    project,
  }) => {
    const [from, to] = [
      await open({ model: scripted(call('pay'), 'Done'), tools: { pay: tool() } }),
      await open(),
    ];
    await from.ended(await from.approved());
    expect(await cliOn(from).json('export', '--output', 'all.jsonl')).toEqual({ exit: 0, conversations: 1 });
    expect(await cliOn(from).json('export', 'absent', '--output', 'all.jsonl')).toMatchObject({ exit: 3 });
    expect(await cliOn(to).json('import', 'all.jsonl')).toMatchObject({ exit: 0, imported: 1 });
    expect(await to.keeper.history('c1')).toEqual(await from.keeper.history('c1'));

    const { stdout } = await cliOn(from)('export', 'c1');
    expect(stdout).toBe(readFileSync(join(project.dir, 'all.jsonl'), 'utf8'));
  });

  test('import names a bad line, and takes the others', async ({ open, cliOn }) => {
    const desk = await open();
    const input = `\ufeff${plain('c1')}\r\n\r\n{"conversationId":\r\n${plain('c2')}`;
    expect(await cliOn(desk).start(['import', '-'], { input }).ended).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^line 3: .*\nImported 2 conversations, .* 1 refused/),
    });
    expect(await desk.keeper.history('c2')).toHaveLength(2);
  });

  test('a long import tells its progress on stderr', async ({ open, cliOn }) => {
    const importing = cliOn(await open()).start(['import', '-', '--json']);
    for (let at = 0; at < 200; at++) importing.child.stdin.write(`${plain(`c${at}`)}\n`);
    await importing.prints(/Imported [1-9]\d+ conversations.*…/, 'stderr');
    importing.child.stdin.end();
    expect(JSON.parse((await importing.ended).stdout)).toMatchObject({ imported: 200 });
  });

  test('on a terminal prune asks first, and Enter alone deletes nothing', async ({ open, cliOn }) => {
    const desk = await open({ model: scripted('Hello') });
    await desk.ask();
    async function leftAfter(keys) {
      const { child, prints, ended } = cliOn(desk, AS_TERMINAL).start(['prune', '--idle', '1ms']);
      await prints(/Delete 1 conversation, with no archive\?/);
      child.stdin.write(keys);
      await ended;
      return (await desk.keeper.listConversations()).items.length;
    }
    expect([await leftAfter('\r'), await leftAfter('y')]).toEqual([1, 0]);
  });

  test('prune and delete spare a live turn, and a dry run spares all', async ({ open, cliOn, project }) => {
    const desk = await open({ model: scripted('Hello') });
    const cli = cliOn(desk);
    const left = async () => (await desk.keeper.listConversations()).items.map((each) => each.conversationId);
    await desk.ask();
    await desk.submit('Hi', { agent: 'absent', conversationId: 'live' });

    expect((await cli('prune', '--idle', '1ms', '--dry-run')).stdout).toBe('Would delete 1 conversation.\n');
    expect((await cli('prune', '--idle', '1h')).stdout).toBe('Deleted 0 conversations.\n');
    expect(await left()).toEqual(['c1', 'live']);
    project.write(
      'broken.js',
      `export const retention = { idleMs: 1e9, archive() { throw new Error('Down'); } };`,
    );
    expect(await cli.json('prune', '--idle', '1ms', '--module', 'broken.js')).toEqual({
      exit: 1,
      conversations: 0,
      failed: 1,
    });
    await cli('prune', '--idle', '1ms');
    expect(await cli.json('delete', 'live')).toMatchObject({ exit: 4, error: { code: 'busy' } });
    expect(await left()).toEqual(['live']);
    await cli('delete', 'live', '--force');
    expect(await left()).toEqual([]);
  });
});
