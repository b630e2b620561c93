import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { test } from '../support/desk.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

test("the manual's refund by curl prints what it says, against turnkeeper dev", async ({ cleanUp }) => {
  const page = (await readFile(new URL('../../docs/http.md', import.meta.url), 'utf8')).replaceAll(
    '\r\n',
    '\n',
  );
  const script = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block).join('');
  const promised = [...script.matchAll(/^#> (.*)/gm)].map(([, line]) => line);

  const cwd = await mkdtemp(join(tmpdir(), 'turnkeeper-curl-'));
  cleanUp(() => rm(cwd, { recursive: true }));
  const options = {
    cwd,
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, FORCE_COLOR: '0', no_proxy: '*' },
  };
  const dev = spawn(process.execPath, [CLI, 'dev', '--json', '--port', '0'], options);
  const exited = once(dev, 'exit');
  cleanUp(() => dev.kill() && exited);
  const { url } = JSON.parse(await once(createInterface(dev.stdout), 'line'));

  // Only the port differs from the page, and npx is this checkout.
  const prelude = 'set -e; npx() { node "$0" "${@:2}"; }\n';
  const shell = spawn('bash', ['-c', prelude + script.replace('http://127.0.0.1:7447', url), CLI], options);
  expect((await text(shell.stdout)).trimEnd().split('\n')).toEqual(promised);
});
