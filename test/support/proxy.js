import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A TCP proxy to a local Redis that can lose the reply to a chosen request. */
export async function startProxy(redisPort) {
  const sockets = new Set();
  let marker;
  const proxy = {
    lostReplies: 0,
    /** The next request that contains `text` reaches Redis, and its connection breaks before the reply. */
    loseReplyTo: (text) => (marker = text),
    close: () => {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer((client) => {
    const redis = connect(redisPort, '127.0.0.1').setNoDelay();
    let isDoomed = false;
    client.setNoDelay().on('data', (data) => {
      if (marker && data.includes(marker)) [isDoomed, marker] = [true, undefined];
      redis.write(data);
    });
    redis.on('data', (data) => {
      if (!isDoomed) return client.write(data);
      if (!client.destroyed) proxy.lostReplies++;
      return client.destroy();
    });
    for (const [one, other] of [
      [client, redis],
      [redis, client],
    ]) {
      sockets.add(one);
      one.on('error', () => {}).on('close', () => sockets.delete(one) && other.end());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(proxy, { url: `redis://127.0.0.1:${server.address().port}` });
}
