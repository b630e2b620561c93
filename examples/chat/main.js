// The web server and the worker in one process. In production, run each by itself, as many times as you like.
import { startRedis } from 'turnkeeper/testing';

// Leaving through exit also ends the Redis that is started here.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit());

process.env.REDIS_URL ||= (await startRedis()).url;
await import('./worker.js');
await import('./server.js');
