import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { describe, expect } from 'vitest';
import { test } from './support/desk.js';

const root = new URL('..', import.meta.url);
const node = (args, env) =>
  promisify(execFile)(process.execPath, args, { cwd: root, env: { ...process.env, ...env } });

/** The js blocks of a page are one program. Each `console.log(…); // text` in it must print that text. */
const programs = ['README.md', ...readdirSync(new URL('docs', root)).map((name) => `docs/${name}`)]
  .map((page) => [page, readFileSync(new URL(page, root), 'utf8').replaceAll('\r\n', '\n')])
  .map(([page, text]) => [
    page,
    [...text.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code).join('\n'),
  ])
  .filter(([, program]) => program);

describe.concurrent('the manual', () => {
  test.for(programs)('%s prints what it says', async ([, program], { ownRedis }) => {
    const promised = [...program.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, text]) => text);
    const { stdout } = await node(['--input-type=module', '-e', program], {
      REDIS_URL: (await ownRedis()).url,
      FORCE_COLOR: '0',
    });
    expect(stdout.trimEnd().split('\n')).toEqual(promised);
  });

  test('has the diagrams of the machines as they are', async () => {
    expect(await node(['scripts/diagrams.js', '--check'])).toMatchObject({ stderr: '' });
  });
});
