// The approval turn through the HTTP API, and many event streams on one server.
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { createServer, signToken } from '../dist/server/index.js';
import { approvalWorker, text200 } from './approval-turn.js';
import { elsewhere } from './elsewhere.js';
import { onFreshRedis, quantile, quiet, timed } from './stage.js';

const STREAMS = 5000;
const MIB = 2 ** 20;
const secret = randomBytes(32).toString('hex');

export async function server(keeper, { secret: key, hasWorker }) {
  const { effects } = hasWorker ? await approvalWorker(keeper) : { effects: () => [] };
  const url = await createServer({ keeper, jwt: { secret: key }, logger: quiet }).listen({
    host: '127.0.0.1',
    port: 0,
  });
  return {
    url: () => url,
    effects: () => effects().length,
    memory: () => (globalThis.gc(), process.memoryUsage()),
  };
}

/** Runs `measure` on a server in a process of its own, so that its CPU and memory can be told apart. */
export async function withServer(redisUrl, hasWorker, measure) {
  const { ask, stop } = await elsewhere(import.meta.url, server, {
    address: { url: redisUrl },
    secret,
    hasWorker,
  });
  try {
    const url = await ask('url');
    async function open(token, path, body) {
      const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
      const sent = request(url + path, { method: body ? 'POST' : 'GET', headers }).end(JSON.stringify(body));
      const [response] = await once(sent, 'response');
      if (response.statusCode >= 300) throw new Error(`${path}: ${(await json(response)).detail}`);
      return response;
    }
    return await measure({ open, ask, tokenOf: (sub, ...roles) => signToken({ secret, sub, roles }) });
  } finally {
    await stop();
  }
}

/** Four requests a turn: submit, wait, approve, wait. The server's process also runs the worker. */
async function approvalTurns({ open, ask, tokenOf }, inFlight, { seconds, warmup, runs }) {
  const send = async (...args) => json(await open(...args));
  const approver = await tokenOf('approver', 'approver');
  const users = await Promise.all(Array.from({ length: inFlight }, (_, at) => tokenOf(`user-${at}`)));

  async function oneTurn(user) {
    const turns = `/v1/conversations/${randomUUID()}/turns`;
    const turn = `${turns}/${(await send(user, turns, { agent: 'bench', input: text200() })).turnId}`;
    const [{ callId, inputHash }] = (await send(user, `${turn}/wait`)).calls;
    await send(approver, `${turn}/calls/${callId}/approve`, { inputHash });
    if ((await send(user, `${turn}/wait?until=ended`)).status !== 'committed')
      throw new Error('A turn did not commit');
  }

  async function run(forSeconds) {
    const turnMs = [];
    const cpuBefore = await ask('cpuMs');
    const until = performance.now() + forSeconds * 1000;
    const client = async (user) => {
      while (performance.now() < until) turnMs.push(await timed(() => oneTurn(user)));
    };
    const elapsedMs = await timed(() => Promise.all(users.map(client)));
    const cpuMs = (await ask('cpuMs')) - cpuBefore;
    if ((await ask('effects')) !== turnMs.length) throw new Error('A tool did not run exactly once');
    return {
      what: `approval turns, ${inFlight} in flight`,
      perSecond: (turnMs.length * 1000) / elapsedMs,
      p50Ms: quantile(turnMs, 0.5),
      p99Ms: quantile(turnMs, 0.99),
      serverCpuMsEach: cpuMs / turnMs.length,
    };
  }

  console.error(`HTTP, ${inFlight} in flight`);
  await run(warmup);
  const results = [];
  while (results.length < runs) results.push(await run(seconds));
  return results.toSorted((a, b) => a.perSecond - b.perSecond)[Math.floor(runs / 2)];
}

/** Each stream follows a conversation of its own. A delivery is timed from the call of `submit`, fsync included. */
async function openStreams({ open, ask, tokenOf }, { keeper, redis }) {
  console.error(`${STREAMS} event streams`);
  const token = await tokenOf('user');
  const submit = (conversationId) =>
    keeper.submit({ agent: 'idle', conversationId, input: text200(), by: 'user' });
  const subscribers = async () =>
    (await redis.client('LIST', 'TYPE', 'pubsub')).split('\n').filter(Boolean).length;

  async function follow() {
    const { conversationId, cursor } = await submit(randomUUID());
    const response = await open(token, `/v1/conversations/${conversationId}/events?after=${cursor}`);
    let arrive;
    response.setEncoding('utf8').on('data', (text) => text.includes('turn.submitted') && arrive());
    const deliver = () => Promise.all([new Promise((resolve) => (arrive = resolve)), submit(conversationId)]);
    return { response, deliver };
  }

  const before = { ...(await ask('memory')), subscribers: await subscribers() };
  const streams = [];
  try {
    while (streams.length < STREAMS)
      streams.push(...(await Promise.all(Array.from({ length: 100 }, follow))));
    const after = await ask('memory');
    const memory = {
      what: `${STREAMS} streams open`,
      redisSubscribers: (await subscribers()) - before.subscribers,
      rssMiB: after.rss / MIB,
      heapKiBEach: (after.heapUsed - before.heapUsed) / 1024 / STREAMS,
    };
    const single = [];
    for (const { deliver } of streams.slice(0, 500)) single.push(await timed(deliver));
    const burst = await Promise.all(streams.map(({ deliver }) => timed(deliver)));
    const row = (what, ms) => ({ what, p50Ms: quantile(ms, 0.5), p99Ms: quantile(ms, 0.99) });
    return [
      memory,
      row('submit to event, one at a time', single),
      row('submit to event, on all at once', burst),
    ];
  } finally {
    for (const { response } of streams) response.destroy();
  }
}

export async function http(flags) {
  const rows = [];
  for (const inFlight of flags['in-flight']) {
    rows.push(
      await onFreshRedis(({ url }) =>
        withServer(url, true, (server) => approvalTurns(server, inFlight, flags)),
      ),
    );
  }
  return rows.concat(
    await onFreshRedis((stage) => withServer(stage.url, false, (server) => openStreams(server, stage))),
  );
}
