import { fileURLToPath } from 'node:url';
import { fastifyStatic } from '@fastify/static';
import { z } from 'zod';
import type { Api, Services } from './api.ts';

// All that needs no token.

const open = { config: { access: 'open' }, exposeHeadRoute: true } as const;
const CONSOLE = fileURLToPath(new URL('../../../dist/console', import.meta.url));

const probe = (operationId: string, summary: string) => ({
  ...open,
  schema: { operationId, summary, security: [], response: { 200: z.object({ ok: z.boolean() }) } },
});

export async function openRoutes(api: Api, { keeper }: Services): Promise<void> {
  api.get('/healthz', probe('isAlive', 'The process answers'), () => ({ ok: true }));

  api.get('/readyz', probe('isReady', 'Redis answers too'), async () => {
    await keeper.history('readyz', { lastTurns: 0 });
    return { ok: true };
  });

  await api.register(fastifyStatic, { root: CONSOLE, serve: false, preCompressed: true });
  const file = { ...open, schema: { hide: true } };
  api.get('/', file, (_request, reply) => reply.sendFile('index.html'));
  // An asset's name holds the hash of its content.
  api.get<{ Params: { '*': string } }>('/assets/*', file, ({ params }, reply) =>
    reply.sendFile(params['*'], `${CONSOLE}/assets`, { immutable: true, maxAge: '1y' }),
  );
}
