import { hash, randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { build } from 'esbuild';
import { Hono } from 'hono';
import { getCookie, setCookie } from 'hono/cookie';
import { parse } from 'hono/utils/cookie';
import { createKeeper } from 'turnkeeper';
import { chatHandler } from 'turnkeeper/ai-sdk';

const chat = chatHandler({
  keeper: await createKeeper(),
  agent: 'mail',
  // Each browser is a user of its own. Put your sign-in here.
  authenticate({ headers }) {
    const { visitor } = parse(headers.get('cookie') ?? '');
    return visitor && hash('sha256', visitor);
  },
});

const page = await readFile(join(import.meta.dirname, 'index.html'), 'utf8');
const { outputFiles } = await build({
  entryPoints: [join(import.meta.dirname, 'app.jsx')],
  bundle: true,
  minify: true,
  jsx: 'automatic',
  write: false,
});

const app = new Hono()
  .all('/api/chat/*', (c) => chat(c.req.raw))
  .get('/app.js', (c) => c.body(outputFiles[0].text, { headers: { 'content-type': 'text/javascript' } }))
  .get('/', (c) => {
    setCookie(c, 'visitor', getCookie(c, 'visitor') ?? randomUUID(), { httpOnly: true, sameSite: 'Lax' });
    return c.html(page);
  });

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
