import { type Json, storedJson } from '../domain/json.ts';
import { parseStored } from './codec.ts';
import type { Connection } from './connection.ts';
import type { Keys } from './keys.ts';

/** The JSON Schemas of tools, by hash, so that an edit can be checked where there is no agent code. */
export class Schemas {
  readonly #connection: Connection;
  readonly #keys: Keys;
  /** The connection's epoch when each was written. After a reconnection it may be another server. */
  readonly #writtenIn = new Map<string, number>();

  constructor(connection: Connection, keys: Keys) {
    this.#connection = connection;
    this.#keys = keys;
  }

  async keep(hash: string, schema: Json): Promise<void> {
    const { epoch } = this.#connection;
    if (this.#writtenIn.get(hash) === epoch) return;
    await this.#connection.request((redis) => redis.hsetnx(this.#keys.schemas, hash, JSON.stringify(schema)));
    this.#writtenIn.set(hash, epoch);
  }

  async read(hash: string): Promise<Json | undefined> {
    const text = await this.#connection.request((redis) => redis.hget(this.#keys.schemas, hash));
    return text === null ? undefined : parseStored(storedJson, text);
  }
}
