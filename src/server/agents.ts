import type { Keeper, Stats } from '../index.ts';
import { Problem } from './problems.ts';

const MOST_UNSERVED = 100;

/** The agents' names. Each costs a queue and a metrics label for good, so callers cannot add any number. */
export class Agents {
  readonly #keeper: Keeper;
  readonly #known = new Set<string>();
  #reading: Promise<Stats> | undefined;

  constructor(keeper: Keeper) {
    this.#keeper = keeper;
  }

  /** Anyone may ask, so those who ask together share one read. */
  async served(): Promise<string[]> {
    this.#reading ??= this.#keeper.stats().finally(() => (this.#reading = undefined));
    const { agents } = await this.#reading;
    for (const { agent } of agents) this.#known.add(agent);
    return agents.filter(({ workers }) => workers > 0).map(({ agent }) => agent);
  }

  /** A turn may come before its agent's first worker does, so a new name is taken while there are few. */
  async admit(agent: string): Promise<void> {
    // The library refuses a name of that length.
    if (this.#known.has(agent) || agent.length > 2 * this.#keeper.limits.idChars) return;
    const served = await this.served();
    if (!this.#known.has(agent) && this.#known.size - served.length >= MOST_UNSERVED) {
      throw new Problem('invalid_input', 'body.agent: No worker serves it. GET /v1/agents lists the names.');
    }
    this.#known.add(agent);
  }
}
