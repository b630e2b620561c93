// A worker that a test can kill, whose model is a real provider package before a stand-in.
import * as anthropic from '@ai-sdk/anthropic';
import * as google from '@ai-sdk/google';
import * as openai from '@ai-sdk/openai';
import { z } from 'zod';
import { fromAiSdk } from '../../dist/ai-sdk/index.js';
import { createKeeper } from '../../dist/index.js';
import { wires } from './providers/stand-in.js';

const [redis, namespace, name, baseURL] = process.argv.slice(2);
const { model, settings } = wires[name];
const languageModel = model({ ...anthropic, ...google, ...openai }, { baseURL, apiKey: 'test' });
const pay = { description: 'Pays', input: z.object({ amount: z.number() }), run: () => 'paid' };

const keeper = await createKeeper({ redis, namespace });
await keeper.startWorker({
  agents: { support: { model: fromAiSdk(languageModel, settings), tools: { pay } } },
});
process.once('disconnect', () => process.exit());
