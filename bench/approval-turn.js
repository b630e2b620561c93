// The workload: submit 200 bytes, a model step with one gated call, an approval, the tool, a second step.
// Model and tool are instant, so what is measured is the cost of durability alone.
import { exec } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { z } from 'zod';
import { connectionTo, topologies } from '../chaos/topologies.js';
import { createKeeper, defineTool } from '../dist/index.js';
import { cpuMs, elsewhere } from './elsewhere.js';
import { onFreshRedis, quantile, quiet, usageOf, wallMs } from './stage.js';

// Random, so that compression gains as little as it can.
const noise = randomBytes(3 << 20).toString('base64');

export function text200() {
  const at = Math.floor(Math.random() * (noise.length - 200));
  return noise.slice(at, at + 200);
}

export async function approvalWorker(keeper) {
  const effects = [];
  const write = defineTool({
    description: 'Has an effect',
    input: z.object({ text: z.string() }),
    run(_input, { conversationId }) {
      effects.push([conversationId, wallMs()]);
      return 'ok';
    },
  });
  async function* model({ step }) {
    yield step === 0
      ? { type: 'tool-call', toolName: 'write', input: { text: text200() } }
      : { type: 'text', text: text200() };
  }
  await keeper.startWorker({ agents: { bench: { model, tools: { write } } } });
  return { effects: () => effects.splice(0) };
}

/** Runs turns from `inFlight` clients for `seconds`. Throws if a tool runs early, never, or twice. */
async function closedLoop(keeper, worker, { inFlight, seconds }) {
  const turnMs = [];
  const approvedAt = new Map();
  const cpuBefore = cpuMs() + (await worker.ask('cpuMs'));
  const from = performance.now();

  async function oneTurn() {
    const conversationId = randomUUID();
    const submittedAt = performance.now();
    const parked = await keeper.wait(
      await keeper.submit({ agent: 'bench', conversationId, input: text200() }),
    );
    if (parked.status !== 'requested') throw new Error('A turn did not wait');
    approvedAt.set(conversationId, wallMs());
    await keeper.approve(parked.calls[0], { by: 'approver' });
    const { text } = await keeper.wait(parked, { until: 'ended' });
    if (text.length !== 200) throw new Error('A turn did not end with its answer');
    turnMs.push(performance.now() - submittedAt);
  }

  async function client() {
    while (performance.now() - from < seconds * 1000) await oneTurn();
  }

  await Promise.all(Array.from({ length: inFlight }, client));
  const turnsPerSecond = (turnMs.length * 1000) / (performance.now() - from);
  const nodeCpuMs = cpuMs() + (await worker.ask('cpuMs')) - cpuBefore;
  const effects = await worker.ask('effects');
  const toToolMs = effects.map(([conversationId, at]) => at - approvedAt.get(conversationId));
  if (
    effects.length !== turnMs.length ||
    new Map(effects).size !== turnMs.length ||
    !toToolMs.every((ms) => ms > 0)
  ) {
    throw new Error('A tool did not run exactly once, after its approval');
  }
  return {
    turns: turnMs.length,
    turnsPerSecond,
    turnP50Ms: quantile(turnMs, 0.5),
    turnP99Ms: quantile(turnMs, 0.99),
    approveToToolP50Ms: quantile(toToolMs, 0.5),
    nodeCpuMsPerTurn: nodeCpuMs / turnMs.length,
  };
}

async function round(startWorker, load) {
  return onFreshRedis(async ({ keeper, redis, url }) => {
    const worker = await startWorker(keeper, url);
    await closedLoop(keeper, worker, { ...load, seconds: load.warmup });
    const before = await usageOf(redis);
    const { turns, ...result } = await closedLoop(keeper, worker, load);
    const after = await usageOf(redis);
    await worker.stop?.();
    return {
      ...result,
      serverCpuMsPerTurn: (after.cpuMs - before.cpuMs) / turns,
      bytesPerTurn: (after.bytes - before.bytes) / turns,
    };
  });
}

async function inThisProcess(keeper) {
  const { effects } = await approvalWorker(keeper);
  return { ask: (name) => (name === 'effects' ? effects() : 0) };
}

const inAnother = (_, url) => elsewhere(import.meta.url, approvalWorker, { address: { url } });

/** Any command that takes these flags and prints a line of JSON with our figures' names. */
async function peerRound(command, { inFlight, seconds, warmup }) {
  const { stdout } = await promisify(exec)(
    `${command} --in-flight ${inFlight} --seconds ${seconds} --warmup ${warmup} --runs 1`,
  );
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

/** Machines drift, so the systems take turns, and each figure is the median of its rounds. */
export async function approvalTurn({ 'in-flight': levels, seconds, warmup, runs, peer }) {
  const systems = {
    'one process': (load) => round(inThisProcess, load),
    'two processes': (load) => round(inAnother, load),
    ...(peer && { peer: (load) => peerRound(peer, load) }),
  };
  const rows = [];
  for (const inFlight of levels) {
    const rounds = Object.keys(systems).map(() => []);
    for (let run = 0; run < runs; run++) {
      for (const [at, [system, measure]] of Object.entries(systems).entries()) {
        rounds[at].push(await measure({ inFlight, seconds, warmup }));
        console.error(
          `${inFlight} in flight, ${system}: ${Math.round(rounds[at][run].turnsPerSecond)} turns/s`,
        );
      }
    }
    const medians = (results) =>
      Object.keys(rounds[0][0]).map((name) => [
        name,
        quantile(
          results.map((each) => each[name]),
          0.5,
        ),
      ]);
    rows.push(
      ...Object.keys(systems).map((system, at) => ({
        system,
        inFlight,
        ...Object.fromEntries(medians(rounds[at])),
      })),
    );
  }
  return rows;
}

/** How three primaries, each with a replica, share the approval turn. */
export async function onCluster({ seconds }) {
  const { address, durability, primaries, stop } = await topologies.cluster();
  const keeper = await createKeeper({ redis: connectionTo(address), durability, logger: quiet });
  try {
    const worker = await inThisProcess(keeper);
    const nodes = await primaries();
    const usages = () => Promise.all(nodes.map(({ client }) => usageOf(client)));
    const before = await usages();
    const { turns, turnsPerSecond } = await closedLoop(keeper, worker, {
      inFlight: 256,
      seconds: 2 * seconds,
    });
    const used = (await usages()).map((usage, at) => ({
      cpuMs: usage.cpuMs - before[at].cpuMs,
      keys: usage.keys - before[at].keys,
    }));
    const share = (usage, name) => usage[name] / used.reduce((sum, each) => sum + each[name], 0);
    return used.map((usage, at) => ({
      primary: at + 1,
      turnsPerSecond,
      shareOfKeys: share(usage, 'keys'),
      shareOfCpu: share(usage, 'cpuMs'),
      cpuMsPerTurn: usage.cpuMs / turns,
    }));
  } finally {
    await keeper.close();
    await stop();
  }
}
