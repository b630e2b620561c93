import { once } from 'node:events';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { problemOf } from './problems.ts';

export interface ServerSentEvent {
  event?: string;
  id?: string;
  data: unknown;
}

/** A longer timer would fire at once. A stream that ends is reopened from its cursor. */
const LONGEST_HOLD_MS = 2 ** 31 - 1;
const CLOSE_GRACE_MS = 5000;

// JSON holds no line break, so no text can start a field of its own.
const frame = ({ event, id, data }: ServerSentEvent) =>
  `${event ? `event: ${event}\n` : ''}${id ? `id: ${id}\n` : ''}data: ${JSON.stringify(data)}\n\n`;

/** The requests that stay open: event streams and waits. */
export class Streams {
  readonly #open = new Set<AbortController>();
  readonly #heartbeatMs: number;
  #isClosing = false;

  constructor(app: FastifyInstance, heartbeatMs: number) {
    this.#heartbeatMs = heartbeatMs;
    app.addHook('preClose', async () => {
      this.#isClosing = true;
      for (const hold of this.#open) hold.abort();
      // Node closes only the connections that are idle at this moment, and waits for the rest without end.
      app.server.keepAliveTimeout = 1;
      setTimeout(() => app.server.closeAllConnections(), CLOSE_GRACE_MS).unref();
    });
  }

  get size(): number {
    return this.#open.size;
  }

  /** Aborts when the client leaves, its token expires or the server closes. */
  hold({ raw, request }: FastifyReply): AbortSignal {
    if (this.#isClosing || raw.destroyed) return AbortSignal.abort();
    const hold = new AbortController();
    const leftMs = Date.parse(request.caller.expiresAt) - Date.now();
    const expiry = setTimeout(() => hold.abort(), Math.min(leftMs, LONGEST_HOLD_MS));
    this.#open.add(hold);
    raw.once('close', () => {
      clearTimeout(expiry);
      this.#open.delete(hold);
      if (!raw.writableEnded) hold.abort();
    });
    return hold.signal;
  }

  /**
   * Takes the next item only once the socket has room, so a slow reader costs one event of memory, and the
   * rest waits in Redis. What `open` throws is an ordinary reply; a later error is a last event, `problem`.
   */
  async send<Item>(
    reply: FastifyReply,
    open: (signal: AbortSignal) => AsyncIterable<Item>,
    toEvent: (item: Item) => ServerSentEvent,
  ): Promise<void> {
    const signal = this.hold(reply);
    const items = open(signal);
    const { raw } = reply.hijack();
    raw.writeHead(200, {
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
      connection: 'close',
    });
    raw.write('retry: 1000\n\n');
    const heartbeat = setInterval(() => raw.writableNeedDrain || raw.write(':\n\n'), this.#heartbeatMs);
    // Node counts a write that is making headway as activity.
    raw.socket?.setTimeout(2 * this.#heartbeatMs);
    try {
      for await (const item of items) {
        if (!raw.write(frame(toEvent(item)))) await once(raw, 'drain', { signal });
      }
    } catch (error) {
      if (!signal.aborted) raw.write(frame({ event: 'problem', data: problemOf(error, reply.request) }));
    } finally {
      clearInterval(heartbeat);
      raw.end();
    }
  }
}
