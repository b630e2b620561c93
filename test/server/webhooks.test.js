import { createHmac, randomBytes } from 'node:crypto';
import { pino } from 'pino';
import { expect } from 'vitest';
import { startWebhooks } from '../../src/server/index.ts';
import { startEndpoint } from './endpoint.js';
import { people, test } from './service.js';

const key = randomBytes(32);
const secret = `whsec_${key.toString('base64')}`;
const hookTo = ({ url }, more) => ({ url, secret, types: ['turn.ended'], ...more });

test('a notice is posted with a Standard Webhooks signature', async ({ serve, cleanUp }) => {
  const endpoint = await startEndpoint(cleanUp);
  const desk = await serve({ server: { webhooks: [hookTo(endpoint, { types: ['call.requested'] })] } });
  await desk.asked('Hello');
  const { calls } = await desk.asked('refund', { turnId: 'é.𝒳' });

  const { headers, body } = await endpoint.next();
  const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
  expect(headers['webhook-signature']).toBe(
    `v1,${createHmac('sha256', key).update(signed).digest('base64')}`,
  );
  expect(headers['webhook-id']).toMatch(/^[\w-]+$/);
  expect(JSON.parse(body)).toEqual({ id: headers['webhook-id'], type: 'call.requested', call: calls[0] });
});

test('an error, a redirect and silence are each retried under one id, and hold up no other endpoint', async ({
  serve,
  cleanUp,
}) => {
  const healthy = await startEndpoint(cleanUp);
  const firstAnswers = [
    (response) => response.writeHead(500).end(),
    (response) => response.writeHead(307, { location: `${healthy.url}/moved` }).end(),
    () => {},
  ];
  const ailing = await Promise.all(
    firstAnswers.map((fail) =>
      startEndpoint(cleanUp, (response, nth) => (nth === 1 ? fail(response) : response.end())),
    ),
  );
  const down = await startEndpoint(cleanUp, (response) => response.destroy());
  const lines = [];
  const logger = pino({ level: 'warn' }, { write: (line) => lines.push(line) });
  const webhooks = [
    hookTo(down),
    ...ailing.map((each) => hookTo(each, { timeoutMs: 1000 })),
    hookTo(healthy),
  ];
  const desk = await serve({ logger, server: { webhooks } });
  await desk.asked('Hello');

  await healthy.next();
  for (const endpoint of ailing) {
    const [first, second] = [await endpoint.next(), await endpoint.next()];
    expect(second.headers['webhook-id']).toBe(first.headers['webhook-id']);
  }
  expect(healthy.requests.map(({ path }) => path)).toEqual(['/hook']);
  expect(lines.join()).toContain('status 307');
  const { text: stats } = await desk.as(people.operator).get('/v1/stats');
  expect(lines.join() + stats).not.toContain('/hook');
});

test('what happens while no sender runs is posted by the next', async ({ serve, cleanUp }) => {
  const endpoint = await startEndpoint(cleanUp);
  const { keeper, asked } = await serve();
  const start = () => startWebhooks({ keeper, webhooks: [hookTo(endpoint)] });
  await (await start()).close();
  const { turnId } = await asked('Hello');
  cleanUp((await start()).close);
  expect(JSON.parse((await endpoint.next()).body).turn).toMatchObject({ turnId, status: 'committed' });
});

test.for([
  [[{ url: 'file:///hook' }], 'url'],
  [[{ url: 'http://user:word@127.0.0.1:1/' }], 'no user name or password'],
  [[{ secret: 'not base64!' }], 'openssl rand'],
  [[{ secret: 'whsec_c2hvcnQ=' }], 'openssl rand'],
  [[{ types: ['turn.done'] }], 'types'],
  [[{}, {}], 'a name of its own'],
])('%j is refused', async ([changes, message], { open }) => {
  const { keeper } = await open();
  const webhooks = changes.map((change) => hookTo({ url: 'http://127.0.0.1:1/' }, change));
  await expect(startWebhooks({ keeper, webhooks })).rejects.toThrow(message);
  expect((await keeper.stats()).subscriptions).toEqual([]);
});
