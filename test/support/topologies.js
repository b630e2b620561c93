import { Cluster, Redis } from 'ioredis';
import { vi } from 'vitest';
import { freePort } from '../../src/testing/start-redis.ts';

/** Redis announces neither a replica's arrival nor a cluster's agreement, so these are polled for. */
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000 });

export async function startReplica(ownRedis, primary) {
  const replica = await ownRedis({ replicaof: `127.0.0.1 ${primary.port}` });
  const client = new Redis(primary.url);
  await until(async () => (await client.info('replication')).includes('state=online'));
  client.disconnect();
  return replica;
}

/** Three primaries on loopback. */
export async function startCluster(ownRedis, cleanUp) {
  const nodes = [];
  for (const slots of [
    [0, 5460],
    [5461, 10_922],
    [10_923, 16_383],
  ]) {
    const busPort = await freePort();
    const { url, port } = await ownRedis({ 'cluster-enabled': 'yes', 'cluster-port': `${busPort}` });
    const client = new Redis(url);
    await client.cluster('ADDSLOTSRANGE', ...slots);
    for (const other of nodes) await client.cluster('MEET', '127.0.0.1', other.port, other.busPort);
    nodes.push({ client, port, busPort });
  }
  for (const { client } of nodes) {
    await until(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
    client.disconnect();
  }
  const cluster = new Cluster([{ host: '127.0.0.1', port: nodes[0].port }]);
  cleanUp(() => cluster.disconnect());
  return cluster;
}
