import type { Engine } from '../engine/engine.ts';
import type { Store } from '../store/store.ts';
import type { Schemas } from './arguments.ts';

/** What the keeper's methods share. */
export interface Core {
  engine: Engine;
  store: Store;
  schemas: Schemas;
}
