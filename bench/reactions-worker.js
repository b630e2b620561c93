// A worker process that tells its parent when a hanging step starts, and when that step is aborted.
import { once } from 'node:events';
import { z } from 'zod';
import { createKeeper } from '../dist/index.js';
import { quiet } from './stage.js';

async function* model({ messages, step, signal }) {
  const { text } = messages[0].parts[0];
  if (text === 'ask' && step === 0) yield { type: 'tool-call', toolName: 'write', input: {} };
  if (text !== 'hang') return;
  process.send('streaming');
  await once(signal, 'abort');
  process.send('aborted');
}

const write = { description: 'Has an effect', input: z.object({}), approval: { expiresInMs: 100 }, run() {} };
const keeper = await createKeeper({ logger: quiet });
await keeper.startWorker({ agents: { bench: { model, tools: { write } } } });
process.once('disconnect', () => process.exit());
process.send('ready');
