import type { TurnRef } from '../domain/refs.ts';
import type { Connection } from './connection.ts';
import { escapeId, joinIds, type Keys, splitIds } from './keys.ts';
import type { Scripts } from './scripts.ts';

/** The names of the sorted sets of turns that are scored by a time. */
export const schedule = {
  /** Turns that have, or are owed, a run. */
  due: (agent: string) => `due:${escapeId(agent)}`,
  deadlines: 'deadlines',
};

export const scheduledAs = ({ conversationId, turnId }: TurnRef) => joinIds([conversationId, turnId]);

export interface Claim {
  /** The latest score that is overdue. */
  until: number;
  /** For each partition. */
  limit: number;
  /** What is claimed is scored this far from now, so that no other reconciler takes it meanwhile. */
  leaseMs: number;
}

export class Schedules {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #scripts: Scripts;

  constructor(connection: Connection, keys: Keys, scripts: Scripts) {
    this.#connection = connection;
    this.#keys = keys;
    this.#scripts = scripts;
  }

  async claimOverdue(name: string, { until, limit, leaseMs }: Claim): Promise<TurnRef[]> {
    const claimed = await Promise.all(
      this.#keys.partitions.map((partition) => {
        const keys = [this.#keys.inPartition(partition, name)];
        return this.#scripts.run<string[]>('claimOverdue', {
          partition,
          keys,
          args: [until, limit, leaseMs],
        });
      }),
    );
    return claimed.flat().map((member) => {
      const [conversationId = '', turnId = ''] = splitIds(member);
      return { conversationId, turnId };
    });
  }

  async has(name: string, turn: TurnRef): Promise<boolean> {
    const key = this.#keys.inPartition(this.#keys.conversation(turn.conversationId).partition, name);
    return (await this.#connection.request((redis) => redis.zscore(key, scheduledAs(turn)))) !== null;
  }
}
