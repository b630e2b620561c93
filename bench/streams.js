// Many turns streaming at once on a worker, each with a watcher in this process.
import { setInterval, setTimeout as sleep } from 'node:timers/promises';
import { cpuMs, elsewhere } from './elsewhere.js';
import { onFreshRedis, quantile, usageOf, wallMs } from './stage.js';

const TOKEN_EVERY_MS = 20;

export async function streamingWorker(keeper) {
  // One timer for all, as a socket read would bring many tokens. Each token is the time at which it was made.
  let waiting = [];
  void (async () => {
    for await (const _ of setInterval(1)) {
      const now = wallMs();
      const due = waiting;
      waiting = [];
      for (const stream of due) {
        if (stream.at <= now) stream.resolve();
        else waiting.push(stream);
      }
    }
  })();
  async function* model({ signal }) {
    for (let at = wallMs(); !signal.aborted; at += TOKEN_EVERY_MS) {
      await new Promise((resolve) => waiting.push({ at, resolve }));
      yield { type: 'text', text: `${Math.round(at) % 1e6} ` };
    }
  }
  await keeper.startWorker({ agents: { bench: { model } }, concurrency: 10_000 });
}

const measure = (count, seconds) =>
  onFreshRedis(async ({ keeper, redis, url }) => {
    const worker = await elsewhere(import.meta.url, streamingWorker, { address: { url } });
    console.error(`${count} streams`);
    let delaysMs = [];
    let tokens = 0;
    async function follow(turn) {
      for await (const { type, text, fact } of keeper.watch(turn.conversationId, { after: turn.cursor })) {
        if (fact?.type === 'turn.cancelled') return;
        if (type !== 'text') continue;
        const now = wallMs() % 1e6;
        for (const token of text.trimEnd().split(' '))
          if (++tokens % 7 === 0) delaysMs.push((now - token + 1e6) % 1e6);
      }
    }
    const turns = await Promise.all(
      Array.from({ length: count }, (_, n) =>
        keeper.submit({ agent: 'bench', conversationId: `c${n}`, input: 'Hi' }),
      ),
    );
    const following = Promise.all(turns.map(follow));
    const look = async () => ({
      at: wallMs(),
      watcher: cpuMs(),
      worker: await worker.ask('cpuMs'),
      tokens,
      ...(await usageOf(redis)),
    });

    await sleep(seconds * 1000);
    delaysMs = [];
    const before = await look();
    await sleep(seconds * 1000);
    const [after, measured] = [await look(), delaysMs.splice(0)];
    await Promise.all([following, ...turns.map((turn) => keeper.cancel(turn))]);
    await worker.stop();
    const perMs = (name) => (after[name] - before[name]) / (after.at - before.at);
    return {
      streams: count,
      tokensPerSecond: 1000 * perMs('tokens'),
      workerCpuPercent: 100 * perMs('worker'),
      watcherCpuPercent: 100 * perMs('watcher'),
      redisCpuPercent: 100 * perMs('cpuMs'),
      redisCommandsPerSecond: 1000 * perMs('commands'),
      tokenP50Ms: quantile(measured, 0.5),
      tokenP99Ms: quantile(measured, 0.99),
    };
  });

export const streams = async ({ seconds }) => [await measure(200, seconds), await measure(2000, seconds)];
