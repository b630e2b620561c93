import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('--help loads neither the library nor the server, which would take most of its time', async () => {
  const options = {
    cwd: new URL('../..', import.meta.url),
    env: { ...process.env, NODE_DEBUG: 'esm' },
    maxBuffer: Infinity,
  };
  const { stderr } = await promisify(execFile)(process.execPath, ['dist/cli/main.js', '--help'], options);
  const loaded = new Set(stderr.match(/(?<=node_modules\/)(commander|zod|ioredis|bullmq|fastify)(?=\/)/g));
  expect([...loaded]).toEqual(['commander']);
});
