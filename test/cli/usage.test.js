import { describe, expect, inject } from 'vitest';
import { bin, cleanEnv, launch, test } from './support.js';

describe.concurrent('usage', () => {
  test('--help loads no package but the parser and the table', async ({ cliOn }) => {
    const { code, stdout, stderr } = await cliOn().start(['--help'], { env: { NODE_DEBUG: 'esm' } }).ended;
    const packages = new Set(
      stderr.match(/(?<=Storing \S*node_modules\/)(@[\w-]+\/)?[\w-]+(?!\S*node_modules)/g),
    );
    expect([...packages].filter((name) => !name.startsWith('fast-string-'))).toEqual([
      '@commander-js/extra-typings',
    ]);
    expect([code, stdout]).toEqual([0, expect.stringContaining('Examples:')]);
  });

  test('a flag overrides the module, and the module the environment', async ({ open, cliOn, project }) => {
    const desks = [await open(), await open(), await open()];
    const [ofEnv, ofModule, ofFlag] = desks;
    project.write('options.mjs', `export const namespace = '${ofModule.namespace}';`);
    const submit = (id, ...flags) => cliOn(ofEnv)('submit', 'support', id, 'Hi', ...flags);
    await submit('env');
    await submit('module', '--module', 'options.mjs');
    await submit('flag', '--module', 'options.mjs', '--namespace', ofFlag.namespace);
    const found = await Promise.all(desks.map(({ keeper }) => keeper.listConversations()));
    expect(found.flatMap(({ items }) => items.map((each) => each.conversationId))).toEqual([
      'env',
      'module',
      'flag',
    ]);
  });

  test.for([[['status', '--durability', 'safe']], [['aprove']], [['demo']]])(
    '%j fails in JSON under --json',
    async ([args], { cliOn }) => {
      expect(await cliOn().json(...args)).toMatchObject({ exit: 2, error: { code: 'invalid_input' } });
    },
  );

  test.for(['history', 'turns', 'inbox', 'audit'])(
    '%s of a mistyped conversation exits with 3',
    async (command, { open, cliOn }) => {
      expect(await cliOn(await open())(command, 'absent')).toMatchObject({ code: 3, stdout: '' });
    },
  );

  test('an export ends quietly once its reader has gone', async ({ open, cliOn }) => {
    const desk = await open();
    await desk.submit();
    const { child, ended } = cliOn(desk).start(['export']);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: '' });
  });

  test('a result that cannot be written is a failure', async ({ open, project }) => {
    const { namespace } = await open();
    const args = [process.execPath, bin, 'status', '--redis', inject('redisUrl'), '--namespace', namespace];
    project.write('read-only', '');
    const shell = launch('sh', ['-c', '"$@" 1<read-only', 'sh', ...args], {
      cwd: project.dir,
      env: cleanEnv,
    });
    expect(await shell.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('EBADF') });
  });

  test.for([
    [['aprove'], 'Did you mean approve?'],
    [['wait', 'c1', '--timeout', '30'], 'a number and a unit'],
    [['answer', 'c1', '123456', 'blue'], 'Give JSON'],
    [['status', '--durability', 'safe'], 'fsync, replicas:<n> or unchecked'],
    [['resolve', 'c1', '123456', 'retry'], '--attempts'],
    [['import', '.'], 'is a folder'],
    [['export', '--output', 'absent/all.jsonl'], 'Name a file in a folder'],
    [['worker', 'absent.ts'], 'There is no file'],
    [['worker'], 'export const agents'],
    [['serve'], 'export TURNKEEPER_JWT_SECRET'],
  ])('%j exits with 2, and gives the fix', async ([args, fix], { cliOn }) => {
    expect(await cliOn()(...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(fix) });
  });
});
