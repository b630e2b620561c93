// The server of the http suite, in a process of its own so that its CPU and memory can be told apart.
import { z } from 'zod';
import { createKeeper, defineTool } from '../dist/index.js';
import { createServer } from '../dist/server/index.js';
import { text200 } from './approval-turn.js';
import { quiet } from './stage.js';

const { redis, secret, hasWorker } = JSON.parse(process.argv[2]);
const keeper = await createKeeper({ redis, logger: quiet });
let effects = 0;

const write = defineTool({
  description: 'Has an effect',
  input: z.object({ text: z.string() }),
  run: () => ++effects,
});
async function* model({ step }) {
  yield step === 0
    ? { type: 'tool-call', toolName: 'write', input: { text: text200() } }
    : { type: 'text', text: text200() };
}
if (hasWorker) await keeper.startWorker({ agents: { bench: { model, tools: { write } } } });

const url = await createServer({ keeper, jwt: { secret }, logger: quiet }).listen({
  host: '127.0.0.1',
  port: 0,
});

process.once('disconnect', () => process.exit());
process.on('message', () => {
  const { user, system } = process.cpuUsage();
  globalThis.gc();
  process.send({ effects, cpuMs: (user + system) / 1000, ...process.memoryUsage() });
});
process.send(url);
