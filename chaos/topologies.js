// Real Redis servers on loopback, in each arrangement that turnkeeper supports.
import { setTimeout } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { freePort, startRedis } from '../dist/testing/start-redis.js';

const host = '127.0.0.1';
const REPLICATED = { 'repl-diskless-sync-delay': '0' };

/** Redis announces neither a replica's arrival nor a cluster's agreement, so these are polled for. */
export async function until(what, holds) {
  for (const from = Date.now(); !(await holds().catch(() => false)); await setTimeout(100)) {
    if (Date.now() - from > 120_000) throw new Error(`Gave up waiting until ${what}`);
  }
}

/** The `redis` option of a keeper, from a description that can be sent to another process. */
export const connectionTo = ({ url, cluster, sentinel }) =>
  url ?? sentinel ?? new Cluster(cluster, { lazyConnect: true });

async function startNode(settings) {
  const server = await startRedis(settings);
  const client = new Redis(server.url, { maxRetriesPerRequest: null, retryStrategy: () => 100 }).on(
    'error',
    () => {},
  );
  return { ...server, client, stop: () => (client.disconnect(), server.stop()) };
}

const isPrimary = async ({ client }) => (await client.role())[0] === 'master';
const replicasOf = async ({ client }) =>
  (await client.info('replication')).match(/state=online/g)?.length ?? 0;

/** Kills a primary that has taken writes which its replica lacks, and brings it back once it is replaced. */
async function failOver(nodes, primary, isReplacedBy) {
  const replicaPort = Number((await primary.client.role())[2][0][1]);
  const replica = nodes.find(({ port }) => port === replicaPort);
  replica.signal('SIGSTOP');
  await primary.client.client('KILL', 'TYPE', 'replica');
  // A script that has to be sent again must not slip past its WAIT.
  await primary.client.script('FLUSH');
  await setTimeout(700);
  await primary.kill();
  replica.signal('SIGCONT');
  await until('the replica is promoted', () => isReplacedBy(replica));
  await primary.restart();
}

function topology(nodes, { address, durability, others = [], isWhole = async () => true, ...more }) {
  async function primaries() {
    const flags = await Promise.all(nodes.map(isPrimary));
    return nodes.filter((_, at) => flags[at]);
  }
  return {
    address,
    durability,
    primaries,
    whole: () => until('Redis is whole', async () => isWhole(await primaries())),
    stop: () => Promise.all([...nodes, ...others].map((node) => node.stop())),
    ...more,
  };
}

async function single() {
  const node = await startNode();
  return topology([node], { address: { url: node.url }, durability: 'fsync' });
}

/** A primary, its replica, and three sentinels. */
async function sentinel() {
  const first = await startNode(REPLICATED);
  const nodes = [first, await startNode(REPLICATED)];
  await nodes[1].client.replicaof(host, first.port);
  await until('the replica is in sync', async () => (await replicasOf(first)) === 1);
  const watching = {
    'sentinel monitor': `main ${host} ${first.port} 2`,
    'sentinel down-after-milliseconds': 'main 2000',
    'sentinel failover-timeout': 'main 4000',
  };
  const others = await Promise.all([1, 2, 3].map(() => startNode(watching)));
  const primaryPort = async ({ client }) =>
    Number((await client.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', 'main'))[1]);

  const arrangement = topology(nodes, {
    address: { sentinel: { name: 'main', sentinels: others.map(({ port }) => ({ host, port })) } },
    durability: { replicas: 1 },
    others,
    async isWhole([primary, second]) {
      await Promise.all(others.map(({ client }) => client.call('SENTINEL', 'CKQUORUM', 'main')));
      const agreed = (await Promise.all(others.map(primaryPort))).every((port) => port === primary.port);
      return !second && agreed && (await replicasOf(primary)) === 1;
    },
    failOver: (primary) =>
      failOver(nodes, primary, async ({ port }) => (await primaryPort(others[0])) === port),
  });
  await arrangement.whole();
  return arrangement;
}

/** Three primaries, each with a replica. */
async function cluster() {
  const nodes = [];
  for (let count = 0; count < 6; count++) {
    const busPort = await freePort();
    const node = await startNode({
      ...REPLICATED,
      'cluster-enabled': 'yes',
      'cluster-port': `${busPort}`,
      'cluster-node-timeout': '2000',
    });
    for (const other of nodes) await node.client.cluster('MEET', host, other.port, other.busPort);
    nodes.push({ ...node, busPort, id: await node.client.cluster('MYID') });
  }
  for (const [at, range] of [
    [0, 5460],
    [5461, 10_922],
    [10_923, 16_383],
  ].entries()) {
    await nodes[at].client.cluster('ADDSLOTSRANGE', ...range);
    await until('the nodes have met', () => nodes[at + 3].client.cluster('REPLICATE', nodes[at].id));
  }

  const arrangement = topology(nodes, {
    address: { cluster: nodes.map(({ port }) => ({ host, port })) },
    durability: { replicas: 1 },
    async isWhole(primaries) {
      const states = await Promise.all(nodes.map(({ client }) => client.cluster('INFO')));
      const replicas = await Promise.all(primaries.map(replicasOf));
      return states.every((state) => state.includes('cluster_state:ok')) && replicas.join() === '1,1,1';
    },
    failOver: (primary) => failOver(nodes, primary, isPrimary),
    /** Moves the slot of this hash tag to another primary, a few keys at a time, as redis-cli does. */
    async migrate(tag) {
      const primaries = await arrangement.primaries();
      const slot = await primaries[0].client.cluster('KEYSLOT', tag);
      const [, , [, ownerPort]] = (await primaries[0].client.cluster('SLOTS')).find(
        ([first, last]) => first <= slot && slot <= last,
      );
      const from = primaries.find(({ port }) => port === ownerPort);
      const to = primaries.find((node) => node !== from);
      await to.client.cluster('SETSLOT', slot, 'IMPORTING', from.id);
      await from.client.cluster('SETSLOT', slot, 'MIGRATING', to.id);
      for (let keys; (keys = await from.client.cluster('GETKEYSINSLOT', slot, 10)).length > 0;) {
        await from.client.call('MIGRATE', host, to.port, '', 0, 5000, 'KEYS', ...keys);
      }
      for (const { client } of new Set([to, from, ...primaries]))
        await client.cluster('SETSLOT', slot, 'NODE', to.id);
    },
  });
  await arrangement.whole();
  return arrangement;
}

export const topologies = { single, sentinel, cluster };
