import { startRedis } from '../../src/testing/start-redis.ts';

/** One Redis for the tests that do not harm it. Each has a namespace of its own. */
export default async function setup(project) {
  const redis = await startRedis();
  project.provide('redisUrl', redis.url);
  return () => redis.stop();
}
