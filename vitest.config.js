import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['{test,examples}/**/*.test.js'],
    globalSetup: 'test/support/shared-redis.js',
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Most of a crash test is spent waiting for a lock to run out.
    maxWorkers: 3,
    maxConcurrency: 3,
  },
});
