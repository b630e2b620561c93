// What a person at a terminal waits for: each row is a new process, from its start to its end.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { z } from 'zod';
import { scriptedModel } from '../dist/testing/index.js';
import { onFreshRedis, sampled, timed } from './stage.js';

const TIMES = 15;
const FIRST_SUBMIT = `
  import { createKeeper } from 'turnkeeper';
  await (await createKeeper()).submit({ agent: 'support', conversationId: crypto.randomUUID(), input: 'Hi' });
  process.exit();`;

const agent = {
  model: scriptedModel([{ type: 'tool-call', toolName: 'pay', input: {} }, 'Done']),
  tools: { pay: { description: 'Has an effect', input: z.object({}), run() {} } },
};

export const cli = () =>
  onFreshRedis(async ({ keeper, url }) => {
    await keeper.startWorker({ agents: { support: agent } });
    const options = { cwd: new URL('..', import.meta.url), env: { ...process.env, REDIS_URL: url } };
    const node = (what, argsOf) =>
      sampled(what, TIMES, async (at) => {
        const args = await argsOf(`c${at}`);
        return timed(() => promisify(execFile)(process.execPath, args, options));
      });
    const command = (name, argsOf = async () => []) =>
      node(`turnkeeper ${name}`, async (id) => [
        'dist/cli/main.js',
        ...name.split(' '),
        ...(await argsOf(id)),
      ]);
    const callIn = async (conversationId) => (await keeper.inbox({ conversationId })).items[0].callId;

    return [
      await node('node alone', () => ['-e', '']),
      await command('--help'),
      await node("import 'turnkeeper' to the first submit", () => [
        '--input-type=module',
        '-e',
        FIRST_SUBMIT,
      ]),
      await command('submit --wait', (id) => ['support', id, 'Hi']),
      await command('inbox'),
      await command('approve', async (id) => [id, await callIn(id)]),
      await command('status', (id) => [id]),
      await command('doctor'),
      await command('audit'),
      await command('export'),
    ];
  });
