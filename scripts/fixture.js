// Prints a namespace with a turn in every state, as the commands that would store it again.
// Run it once for each new format. The fixtures of released formats are never made anew.
import { Redis } from 'ioredis';
import { pino } from 'pino';
import { z } from 'zod';
import { createKeeper, KeyConflictError, ModelError } from '../dist/index.js';
import { scriptedModel, startRedis } from '../dist/testing/index.js';
import { never, nextFact } from '../test/support/signals.js';

const call = (toolName) => ({ type: 'tool-call', toolName, input: { order: '42' } });
const firstSteps = {
  committed: ['Let me see. ', call('refund')],
  failed: new ModelError('The key was refused'),
  streaming: ['Let me', never()],
  'backing-off': new Error('503'),
  question: call('ask'),
  expiring: call('hurry'),
};
const runs = {
  dispatching: never,
  stopping: never,
  unknown: () => Promise.reject(new Error('Reset')),
  conflict: () => Promise.reject(new KeyConflictError('409')),
};
const input = z.object({ order: z.string() });
const refund = {
  description: 'Refund',
  input,
  run: (_, { conversationId }) => runs[conversationId]?.() ?? 'ok',
};
const agent = {
  model: scriptedModel([({ conversationId }) => firstSteps[conversationId] ?? call('refund'), 'Done']),
  tools: {
    refund,
    ask: { description: 'Ask', input },
    hurry: { ...refund, approval: { expiresInMs: 5000 } },
  },
  retry: { backoffMs: 5000 },
};

const server = await startRedis();
const { url } = server;
const connect = () => createKeeper({ redis: url, logger: pino({ level: 'silent' }) });
const [keeper, doomed] = [await connect(), await connect()];
await (await keeper.subscribe('ops', { types: ['turn.ended'] }, () => {})).close();
await doomed.startWorker({ agents: { support: agent } });

const submit = (conversationId, more) =>
  keeper.submit({
    agent: 'support',
    conversationId,
    turnId: 't1',
    input: 'Refund order 42',
    by: { id: 'cai', tenant: 'acme' },
    ...more,
  });
const ask = async (conversationId) => keeper.wait(await submit(conversationId));
const approve = async (turn) => (await keeper.approve(turn.calls[0], { by: 'ana' })).call;

for (const name of ['failed', 'requested', 'question', 'expiring']) await ask(name);
for (const name of ['committed', 'unknown', 'conflict']) await keeper.wait(await approve(await ask(name)));
for (const name of ['dispatching', 'stopping'])
  await nextFact(keeper, await approve(await ask(name)), 'call.dispatched');
await keeper.cancel({ conversationId: 'stopping', turnId: 't1' });
await keeper.cancel(await ask('cancelled'));
await nextFact(keeper, await submit('streaming'), 'step.started');
await nextFact(keeper, await submit('backing-off'), 'step.abandoned');
const responded = await ask('responded');
await doomed.close({ force: true });
await approve(responded);
await submit('requested', { turnId: 't2' });
await submit('queued', { priority: 'low' });
await keeper.pause('support');
await keeper.close();

const redis = new Redis(url);
const readers = {
  string: async (key) => ['SET', key, await redis.get(key)],
  hash: async (key) => ['HSET', key, ...Object.entries(await redis.hgetall(key)).flat()],
  set: async (key) => ['SADD', key, ...(await redis.smembers(key))],
  zset: async (key) => ['ZADD', key, ...(await redis.zrange(key, 0, -1, 'WITHSCORES')).flat().reverse()],
  list: async (key) => ['RPUSH', key, ...(await redis.lrangeBuffer(key, 0, -1)).map(asJson)],
};
const asJson = (bytes) =>
  Buffer.from(bytes.toString()).equals(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
for (const key of (await redis.keys('*')).sort()) {
  const read = readers[await redis.type(key)];
  if (read && (await redis.pttl(key)) === -1) console.log(JSON.stringify(await read(key)));
}
redis.disconnect();
await server.stop();
