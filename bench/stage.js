import { Redis } from 'ioredis';
import { pino } from 'pino';
import { createKeeper } from '../dist/index.js';
import { startRedis } from '../dist/testing/start-redis.js';

export const quiet = pino({ level: 'error' }, process.stderr);

/** Runs `measure` on a fresh Redis with fsync on and a keeper with default options, then audits it. */
export async function onFreshRedis(measure, options) {
  const server = await startRedis();
  const redis = new Redis(server.url);
  const keeper = await createKeeper({ redis: server.url, logger: quiet, ...options });
  try {
    const rows = await measure({ keeper, redis, url: server.url });
    const { ok, problems } = await keeper.audit();
    if (!ok) throw new Error(`A promise was broken: ${JSON.stringify(problems.slice(0, 3))}`);
    return rows;
  } finally {
    await keeper.close();
    redis.disconnect();
    await server.stop();
  }
}

export function quantile(values, q) {
  return values.toSorted((a, b) => a - b)[Math.ceil(q * values.length) - 1];
}

/** A row of what `sample` measures, in ms. */
export async function sampled(what, times, sample) {
  console.error(what);
  const ms = [];
  while (ms.length < times) ms.push(await sample(ms.length));
  return { what, p50Ms: quantile(ms, 0.5), p95Ms: quantile(ms, 0.95), maxMs: quantile(ms, 1) };
}

export async function timed(work) {
  const from = performance.now();
  await work();
  return performance.now() - from;
}

/** Comparable between processes. */
export const wallMs = () => performance.timeOrigin + performance.now();

export async function usageOf(redis) {
  const info = await redis.info();
  const field = (name) => Number(new RegExp(`^${name}[:=]([\\d.]+)`, 'm').exec(info)?.[1] ?? 0);
  return {
    bytes: field('used_memory') - field('mem_not_counted_for_evict'),
    cpuMs: (field('used_cpu_user') + field('used_cpu_sys')) * 1000,
    keys: field('db0:keys'),
    commands: field('total_commands_processed'),
  };
}

/** Does `work(n)` for each n from `from` up to `to`, 256 at a time, and says how far it is. */
export async function inBulk(what, from, to, work) {
  let next = from;
  async function client() {
    while (next < to) {
      if (next % 20_000 === 0) console.error(`${what}: ${next} of ${to}`);
      await work(next++);
    }
  }
  await Promise.all(Array.from({ length: 256 }, client));
}
