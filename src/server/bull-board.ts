import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { FastifyAdapter } from '@bull-board/fastify';
import type { Queue } from 'bullmq';
import type { FastifyInstance } from 'fastify';
import type { Keeper, TurnRef } from '../index.ts';
import { Problem, sendProblem } from './problems.ts';

const PATH = '/admin/queues';
const FOREIGN_LINK = /<link href="https:[^>]*>/g;
// Its page has a <base> and inline styles.
const POLICY =
  "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; " +
  "object-src 'none'; base-uri 'self'; form-action 'none'; frame-ancestors 'none'";

/** A plugin, so that its hooks apply to Bull Board alone. */
export async function bullBoard(board: FastifyInstance, { keeper }: { keeper: Keeper }): Promise<void> {
  const serverAdapter = new FastifyAdapter();
  const { replaceQueues } = createBullBoard({
    queues: [],
    serverAdapter,
    options: { uiConfig: { boardTitle: 'turnkeeper', miscLinks: [{ text: 'Console', url: '/' }] } },
  });

  board.addHook('onRoute', (route) => {
    route.config = { ...route.config, access: 'operator' };
    route.errorHandler = sendProblem;
  });
  board.addHook('onRequest', async ({ method, url }, reply) => {
    if (method !== 'GET' && method !== 'HEAD') {
      throw new Problem('forbidden', 'Bull Board is read-only. Cancel, retry and pause through /v1.');
    }
    reply.header('content-security-policy', POLICY);
    if (!url.startsWith(`${PATH}/api/`)) return;
    // Agents come and go while the server runs.
    replaceQueues((await keeper.queues()).map(adapterOf));
  });
  // Its page asks Google for fonts.
  board.addHook('onSend', async (_request, reply, body) =>
    typeof body === 'string' && String(reply.getHeader('content-type')).startsWith('text/html')
      ? body.replaceAll(FOREIGN_LINK, '')
      : body,
  );
  await board.register(serverAdapter.registerPlugin(), { prefix: PATH });
}

function adapterOf(queue: Queue): BullMQAdapter {
  const adapter = new BullMQAdapter(queue, { readOnlyMode: true });
  adapter.setFormatter('name', ({ data }) => {
    const [first, ...others] = (data as { runs: TurnRef[] }).runs;
    const more = others.length > 0 ? `, and ${others.length} more` : '';
    return `turn ${first?.turnId} of ${first?.conversationId}${more}`;
  });
  return adapter;
}
