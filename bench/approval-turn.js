// The workload: submit 200 bytes, a model step with one gated call, an approval, the tool, a second step.
// Model and tool are instant, so what is measured is the cost of durability alone.
import { randomBytes, randomUUID } from 'node:crypto';
import { z } from 'zod';
import { defineAgent, defineTool } from '../dist/index.js';
import { onFreshRedis, quantile } from './stage.js';

// Random, so that no store gains from compression.
export const text200 = () => randomBytes(150).toString('base64');

/** `onEffect` is called with the conversation's id each time the tool runs. */
function benchAgent(onEffect) {
  const write = defineTool({
    description: 'Has an effect',
    input: z.object({ text: z.string() }),
    run(_input, { conversationId }) {
      onEffect(conversationId);
      return 'ok';
    },
  });
  async function* model({ step }) {
    yield step === 0
      ? { type: 'tool-call', toolName: 'write', input: { text: text200() } }
      : { type: 'text', text: text200() };
  }
  return defineAgent({ model, tools: { write } });
}

/** Runs turns from `inFlight` clients for `seconds`. Throws if a tool runs early, never, or twice. */
async function closedLoop(keeper, effects, { inFlight, seconds }) {
  const turnMs = [];
  const toToolMs = [];
  const cpuBefore = process.cpuUsage();
  const from = performance.now();

  async function oneTurn() {
    const conversationId = randomUUID();
    const submittedAt = performance.now();
    const parked = await keeper.wait(
      await keeper.submit({ agent: 'bench', conversationId, input: text200() }),
    );
    if (parked.status !== 'requested' || effects.has(conversationId)) throw new Error('A turn did not wait');
    const approvedAt = performance.now();
    await keeper.approve(parked.calls[0], { by: 'approver' });
    const { text } = await keeper.wait(parked, { until: 'ended' });
    turnMs.push(performance.now() - submittedAt);
    const ranAt = effects.get(conversationId);
    if (text.length !== 200 || ranAt?.length !== 1) throw new Error('A tool did not run exactly once');
    toToolMs.push(ranAt[0] - approvedAt);
  }

  async function client() {
    while (performance.now() - from < seconds * 1000) await oneTurn();
  }

  await Promise.all(Array.from({ length: inFlight }, client));
  const { user, system } = process.cpuUsage(cpuBefore);
  return {
    turns: turnMs.length,
    turnsPerSecond: (turnMs.length * 1000) / (performance.now() - from),
    turnP50Ms: quantile(turnMs, 0.5),
    turnP99Ms: quantile(turnMs, 0.99),
    approveToToolP50Ms: quantile(toToolMs, 0.5),
    nodeCpuMsPerTurn: (user + system) / 1000 / turnMs.length,
  };
}

async function usageOf(redis) {
  const info = await redis.info();
  const field = (name) => Number(new RegExp(`^${name}:(.*)`, 'm').exec(info)[1]);
  return { bytes: field('used_memory'), cpuMs: (field('used_cpu_user') + field('used_cpu_sys')) * 1000 };
}

async function measure({ keeper, redis }, inFlight, { seconds, warmup, runs }) {
  const effects = new Map();
  const onEffect = (id) => effects.set(id, [...(effects.get(id) ?? []), performance.now()]);
  await keeper.startWorker({ agents: { bench: benchAgent(onEffect) } });

  console.error(`${inFlight} in flight: warming up`);
  await closedLoop(keeper, effects, { inFlight, seconds: warmup });
  const before = await usageOf(redis);
  const results = [];
  while (results.length < runs) {
    results.push(await closedLoop(keeper, effects, { inFlight, seconds }));
    console.error(`${inFlight} in flight: ${Math.round(results.at(-1).turnsPerSecond)} turns/s`);
  }
  const after = await usageOf(redis);
  if ([...effects.values()].some((times) => times.length !== 1)) throw new Error('A tool ran again');

  const turns = results.reduce((sum, result) => sum + result.turns, 0);
  const medianOf = (name) =>
    quantile(
      results.map((result) => result[name]),
      0.5,
    );
  return {
    inFlight,
    ...Object.fromEntries(Object.keys(results[0]).map((name) => [name, medianOf(name)])),
    redisCpuMsPerTurn: (after.cpuMs - before.cpuMs) / turns,
    bytesPerTurn: (after.bytes - before.bytes) / turns,
  };
}

export async function approvalTurn(flags) {
  const rows = [];
  for (const inFlight of flags['in-flight'])
    rows.push(await onFreshRedis((stage) => measure(stage, inFlight, flags)));
  return rows;
}
