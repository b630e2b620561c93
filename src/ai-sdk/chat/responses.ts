import { asSchema, createUIMessageStreamResponse, type UIMessageChunk, uiMessageChunkSchema } from 'ai';
import { type Keeper, KeeperError } from '../../index.ts';
import { type Reply, replyChunks } from './reply.ts';

/** Proxies close a response that is silent for long, as one is while a tool runs. */
const KEEP_ALIVE_MS = 15_000;
export const PRIVATE = { 'cache-control': 'no-store' };

/** A client of major 6 fails on these, so they are sent only if the installed SDK knows them. */
const NEW_IN_7 = new Set(['tool-approval-response', 'reset-step']);

const BROKE_OFF = {
  type: 'error',
  errorText: 'unavailable: The stream broke off, and the reply goes on. Resume the stream.',
} as const;

/** Reads as fast as the client does. When the client leaves, the watch ends and the turn goes on. */
export function streamResponse(keeper: Keeper, reply: Reply, request: Request): Response {
  const left = new AbortController();
  const chunks = sendable(replyChunks(keeper, reply, AbortSignal.any([left.signal, request.signal])));
  const stream = new ReadableStream<UIMessageChunk>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (left.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel() {
      left.abort();
      await chunks.return(undefined);
    },
  });
  return createUIMessageStreamResponse({ stream, keepAliveMs: KEEP_ALIVE_MS });
}

async function* sendable(chunks: AsyncIterable<UIMessageChunk>): AsyncGenerator<UIMessageChunk, undefined> {
  try {
    for await (const chunk of chunks) {
      if (!NEW_IN_7.has(chunk.type) || (await asSchema(uiMessageChunkSchema).validate?.(chunk))?.success) {
        yield chunk;
      } else if (chunk.type === 'reset-step') {
        // Only a replay can take back text.
        yield BROKE_OFF;
        return;
      }
    }
  } catch (error) {
    if (!(error instanceof KeeperError)) throw error;
    yield BROKE_OFF;
  }
}

const STATUSES: Partial<Record<KeeperError['code'], number>> = {
  invalid_input: 400,
  forbidden: 403,
  not_found: 404,
  turn_conflict: 409,
  stale: 409,
  too_large: 413,
};

/** `useChat` makes the body its error's message. */
export function errorResponse(status: number, code: string, message: string): Response {
  return new Response(`${code}: ${message}`, {
    status,
    headers: { ...PRIVATE, 'x-content-type-options': 'nosniff' },
  });
}

export function refusalResponse({ code, message }: KeeperError): Response {
  const status = STATUSES[code];
  // The other messages are for operators, and name the Redis.
  return status ? errorResponse(status, code, message) : errorResponse(503, code, 'Try again later.');
}
