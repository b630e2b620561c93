import { setTimeout } from 'node:timers/promises';
import { pino } from 'pino';
import { createKeeper } from '../dist/index.js';
import { startCrew } from './crew.js';
import { faults } from './faults.js';
import { growthIn, judge } from './judge.js';
import { Load } from './load.js';
import { randomFor } from './random.js';
import { startReceiver } from './receiver.js';
import { connectionTo, topologies } from './topologies.js';

const BETWEEN_FAULTS_MS = 1000;
/** A turn is stuck if the faults have stopped and no turn has ended for this long. */
const STUCK_AFTER_MS = 45_000;

/** Inflicts whole rounds of faults under load, until `seconds`, `turns` and `kills` are all reached. */
export async function runChaos(
  { topology = 'single', seed = 1, only = Object.keys(faults), lanes = 256, ...goal },
  onProgress = () => {},
) {
  const closers = [];
  const opened = (thing, close) => (closers.unshift(() => close(thing)), thing);
  try {
    const redis = opened(await topologies[topology](), (each) => each.stop());
    const { address, durability } = redis;
    const receiver = opened(await startReceiver(randomFor(seed, 'receiver'), { slowMs: 3000 }), (each) =>
      each.close(),
    );
    const crew = opened(await startCrew({ address, durability, receiverPort: receiver.port }), (each) =>
      each.stop(),
    );
    const connect = async () =>
      opened(
        await createKeeper({ redis: connectionTo(address), durability, logger: pino({ level: 'silent' }) }),
        (each) => each.close(),
      );
    const [client, approver] = [await connect(), await connect()];

    const load = new Load({ client, approver, receiver, seed });
    load.start(lanes);
    const inflicted = await inflictUntil(
      goal,
      only,
      { redis, crew, load, random: randomFor(seed, 'faults') },
      onProgress,
    );
    await drain(load);
    const found = await judge({ keeper: client, load, ledger: receiver.ledger, crashes: crew.crashes });
    found['memory or keys grew'] = growthIn(inflicted.rounds);
    const { turns, resolved, repeated } = load;
    return { ...inflicted, found, turns: turns.length, effects: receiver.ledger.size, resolved, repeated };
  } finally {
    for (const close of closers) await close();
  }
}

async function inflictUntil({ seconds = 0, turns = 0, kills = 0 }, only, scene, onProgress) {
  const { redis, crew, load, random } = scene;
  const names = only.filter((name) => !faults[name].needs || redis[faults[name].needs]);
  const round = names.flatMap((name) => Array.from({ length: faults[name].share ?? 1 }, () => name));
  const counts = Object.fromEntries(names.map((name) => [name, 0]));
  const rounds = [];
  const from = performance.now();
  const elapsed = () => Math.round((performance.now() - from) / 1000);
  do {
    for (const name of random.shuffled(round)) {
      await setTimeout(random.below(2 * BETWEEN_FAULTS_MS));
      onProgress(`${elapsed()} s, ${load.ended} turns: ${name}`);
      await faults[name].inflict(scene);
      await redis.whole();
      counts[name]++;
    }
    const heapMb = Math.round((await crew.witnessHeapBytes()) / 2 ** 20);
    rounds.push({ seconds: elapsed(), turns: load.ended, heapMb, otherKeys: await countOtherKeys(redis) });
  } while (elapsed() < seconds || load.ended < turns || (counts['worker-kill'] ?? Infinity) < kills);
  return { counts, rounds };
}

/** The keys that belong to no conversation. */
async function countOtherKeys(redis) {
  const script =
    "return redis.call('DBSIZE') - #redis.call('KEYS', '*}:journal:*') - #redis.call('KEYS', '*}:records:*')";
  const counts = await Promise.all((await redis.primaries()).map(({ client }) => client.eval(script, 0)));
  return counts.reduce((sum, count) => sum + count);
}

async function drain(load) {
  const stopped = load.stop().then(() => true);
  for (let ended = -1; ended < load.ended;) {
    ended = load.ended;
    if (await Promise.race([stopped, setTimeout(STUCK_AFTER_MS, false, { ref: false })])) return;
  }
}
