import { expect } from 'vitest';
import { test as base } from '../support/desk.js';
import { startProvider, wires } from './providers/stand-in.js';

/** `staff(sdk, wire, steps, agent)` gives a desk whose model is a real provider package, before a stand-in. */
export const test = base.extend({
  async staff({ open, cleanUp }, use) {
    await use(async ({ adapter, providers }, name, steps, { settings, refusals = [], ...agent } = {}) => {
      const provider = await startProvider(name, ...steps);
      cleanUp(() => provider.close());
      cleanUp(() => expect(provider.refusals).toEqual(refusals));
      const desk = await open();
      const wire = wires[name];

      /** Each has a keeper and a model of its own, and so shares no memory with the one before. */
      async function startWorker() {
        const languageModel = wire.model(providers, { baseURL: provider.url, apiKey: 'test' });
        const model = adapter.fromAiSdk(languageModel, { ...wire.settings, ...settings });
        const keeper = await desk.another();
        return keeper.startWorker({ agents: { support: { model, retry: { backoffMs: 1 }, ...agent } } });
      }
      return Object.assign(desk, { provider, startWorker, worker: await startWorker() });
    });
  },
});
