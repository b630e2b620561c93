// Times the approval turn through the public API, with default options and fsync on. See docs/performance.md.
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { Redis } from 'ioredis';
import { z } from 'zod';
import { createKeeper } from '../dist/index.js';
import { startRedis } from '../dist/testing/start-redis.js';
import { benchAgent, closedLoop, quantile } from './approval-turn.js';

const { values } = parseArgs({
  options: {
    'in-flight': { type: 'string', multiple: true, default: ['1', '64', '256'] },
    seconds: { type: 'string', default: '5' },
    warmup: { type: 'string', default: '5' },
    runs: { type: 'string', default: '3' },
    json: { type: 'boolean', default: false },
  },
});
const positive = z.coerce.number().positive();
const flags = z
  .object({ 'in-flight': z.array(positive.int()), seconds: positive, warmup: positive, runs: positive.int() })
  .safeParse(values);
if (!flags.success) {
  console.error(z.prettifyError(flags.error));
  process.exit(2);
}
const { seconds, warmup, runs } = flags.data;

async function measure(inFlight) {
  const server = await startRedis();
  const redis = new Redis(server.url);
  const keeper = await createKeeper({ redis: server.url });
  const effects = new Map();
  const onEffect = (id) => effects.set(id, [...(effects.get(id) ?? []), performance.now()]);
  await keeper.startWorker({ agents: { bench: benchAgent(onEffect) } });

  async function redisUsage() {
    const info = await redis.info();
    const field = (name) => Number(new RegExp(`^${name}:(.*)`, 'm').exec(info)[1]);
    return { bytes: field('used_memory'), cpuMs: (field('used_cpu_user') + field('used_cpu_sys')) * 1000 };
  }

  console.error(`${inFlight} in flight: warming up`);
  await closedLoop(keeper, effects, { inFlight, seconds: warmup });
  const before = await redisUsage();
  const results = [];
  while (results.length < runs) {
    results.push(await closedLoop(keeper, effects, { inFlight, seconds }));
    console.error(`${inFlight} in flight: ${Math.round(results.at(-1).turnsPerSecond)} turns/s`);
  }
  const after = await redisUsage();
  const audit = await keeper.audit();
  if (!audit.ok || [...effects.values()].some((times) => times.length !== 1)) {
    throw new Error(`A promise was broken: ${JSON.stringify(audit.problems.slice(0, 3))}`);
  }
  await keeper.close();
  redis.disconnect();
  await server.stop();

  const turns = results.reduce((sum, result) => sum + result.turns, 0);
  const figures = {
    inFlight,
    ...Object.fromEntries(
      Object.keys(results[0]).map((name) => [
        name,
        quantile(
          results.map((result) => result[name]),
          0.5,
        ),
      ]),
    ),
    redisCpuMsPerTurn: (after.cpuMs - before.cpuMs) / turns,
    bytesPerTurn: (after.bytes - before.bytes) / turns,
  };
  return Object.fromEntries(
    Object.entries(figures).map(([name, value]) => [name, Number(value.toPrecision(4))]),
  );
}

console.error(`The approval turn, with fsync on: Node ${process.version}, ${availableParallelism()} cores`);
const rows = [];
for (const inFlight of flags.data['in-flight']) rows.push(await measure(inFlight));
if (values.json) for (const row of rows) console.log(JSON.stringify(row));
else console.table(rows);
