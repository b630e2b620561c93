import { z } from 'zod';
import type { LiveText } from '../domain/messages.ts';
import { parseStored } from './codec.ts';
import type { Connection } from './connection.ts';
import type { Keys } from './keys.ts';
import type { Scripts } from './scripts.ts';
import { encodeWakeup, topic } from './wakeups.ts';

/** For a list whose worker died. Each batch renews it, even an empty one. */
export const LIVE_TEXT_MS = 30_000;

const batchSchema = z.array(
  z.object({ type: z.enum(['text', 'reasoning']), offset: z.int(), text: z.string() }),
);

/** A step's text before the journal has it. Losing some costs nothing: watchers then get it from the facts. */
export class LiveTexts {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #scripts: Scripts;

  constructor(connection: Connection, keys: Keys, scripts: Scripts) {
    this.#connection = connection;
    this.#keys = keys;
    this.#scripts = scripts;
  }

  async append(conversationId: string, stepEntry: number, batch: LiveText[]): Promise<void> {
    const { partition, key } = this.#keys.liveText(conversationId, stepEntry);
    const args = [
      JSON.stringify(batch),
      LIVE_TEXT_MS,
      encodeWakeup('text', topic.conversation(conversationId)),
    ];
    await this.#scripts.run('appendLiveText', { partition, keys: [key], args });
  }

  /** The batches from the `from`th on. */
  async read(conversationId: string, stepEntry: number, from: number): Promise<LiveText[][]> {
    const { key } = this.#keys.liveText(conversationId, stepEntry);
    const batches = await this.#connection.request((redis) => redis.lrange(key, from, -1));
    return batches.map((batch) => parseStored(batchSchema, batch) ?? []);
  }

  async drop(conversationId: string, stepEntry: number): Promise<void> {
    const { key } = this.#keys.liveText(conversationId, stepEntry);
    await this.#connection.request((redis) => redis.unlink(key));
  }
}
