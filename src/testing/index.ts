export { type ScriptedModel, scriptedModel, type ScriptItem } from './scripted-model.ts';
export { type LocalRedis, startRedis } from './start-redis.ts';
export { createTestKeeper, type TestKeeper, type TestKeeperOptions } from './test-keeper.ts';
