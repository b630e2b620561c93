import { expect } from 'vitest';
import { call, scripted } from '../support/model.js';
import { eventsUntil } from '../support/signals.js';
import { people, test } from './service.js';

const C1 = '/v1/conversations/c1';
const LINES = { 'content-type': 'application/x-ndjson' };

test('a paused agent takes turns, and runs them once resumed', async ({ serve }) => {
  const desk = await serve();
  const operator = desk.as(people.operator);
  expect((await operator.get('/v1/agents')).body).toEqual({ items: [{ agent: 'support' }] });
  await operator.post('/v1/agents/support/pause');
  const { body: turn } = await desk
    .as(people.owner)
    .post(`${C1}/turns`, { agent: 'support', input: 'Hi', priority: 'low' });
  expect((await operator.get('/v1/stats')).body.agents).toMatchObject([
    { paused: true, backlog: { turns: 1 } },
  ]);
  await operator.post('/v1/agents/support/resume');
  expect((await desk.ended(turn)).status).toBe('committed');
});

test("a delete ends the owner's stream, so nothing of the id's next owner reaches it", async ({ serve }) => {
  const desk = await serve();
  const turn = await desk.asked('refund');
  const owner = desk.as(people.owner);
  const { events } = await owner.get(`${C1}/events`);
  await events.next();
  expect((await owner.delete(C1)).body).toMatchObject({ code: 'busy' });
  await desk.keeper.cancel(turn);
  expect((await owner.delete(C1)).status).toBe(204);

  for (let turns = 0; turns < 5; turns++) await desk.asked('hush', { by: { id: 'nick', tenant: 'acme' } });
  expect(JSON.stringify(await eventsUntil(events, () => false))).not.toContain('hush');
  expect((await owner.get(C1)).status).toBe(404);
});

test('prune counts on a dry run, and then deletes', async ({ serve }) => {
  const desk = await serve();
  await desk.past(new Date(Date.parse((await desk.asked('Hello')).updatedAt) + 1).toISOString());
  const prune = async (dryRun) =>
    (await desk.as(people.operator).post('/v1/prune', { idleMs: 1, dryRun })).body;
  expect([await prune(true), await prune(false), await prune(true)]).toMatchObject(
    [1, 1, 0].map((conversations) => ({ conversations })),
  );
});

test('an export of one server is imported by another, past the limit on a body, with bad lines named', async ({
  serve,
}) => {
  const [from, to] = [await serve(), await serve({ server: { bodyBytes: 100 } })];
  await from.asked('Héllo 𝒳');
  await from.asked('Other', { conversationId: 'c2', by: 'gus' });
  const { text, headers } = await from.as(people.operator).get('/v1/export?tenant=acme');
  expect(headers).toMatchObject({ 'transfer-encoding': 'chunked', ...LINES });

  const operator = to.as(people.operator);
  expect((await operator.post('/v1/import', text, { 'content-type': 'text/plain' })).body).toMatchObject({
    code: 'unsupported_media_type',
  });
  const { body } = await operator.post('/v1/import', `\uFEFF${text.replace('\n', '\r\n')}\n{"cut`, LINES);
  expect(body).toMatchObject({ imported: 1, refused: 1, problems: [{ line: 3 }] });
  expect((await to.as(people.owner).get(`${C1}/history`)).body).toEqual(await from.keeper.history('c1'));
  expect((await operator.post('/v1/audit')).body).toMatchObject({ ok: true, turns: 1 });
});

test('metrics tell of turns, tokens, the inbox, the backlog and requests', async ({ serve }) => {
  const finish = { type: 'finish', usage: { inputTokens: 7, outputTokens: 3 } };
  const desk = await serve({
    model: scripted([({ conversationId: id }) => (id === 'c1' ? 'Hi' : call(id)), finish]),
  });
  for (const conversationId of ['c1', 'refund', 'flaky']) await desk.asked('Hello', { conversationId });
  await desk.as(people.owner).post(`${C1}/turns`, { agent: 'a"\nb', input: 'Hello' });
  await desk.as(people.owner).get(`${C1}/events`);

  const scraper = { sub: 'prometheus', roles: ['metrics'] };
  expect((await desk.as(scraper).get('/v1/export')).status).toBe(403);
  expect((await desk.as({ ...scraper, tenant: 'acme' }).get('/metrics')).status).toBe(403);
  const lines = (await desk.as(scraper).get('/metrics')).text.split('\n');
  for (const line of [
    'redis_up 1',
    'turns_submitted_total{agent="support"} 3',
    'turns_ended_total{agent="support",status="committed"} 1',
    'tokens_total{agent="support",direction="input"} 21',
    'inbox_calls 2',
    'calls_in_doubt 1',
    'workers{agent="support"} 1',
    String.raw`backlog_turns{agent="a\"\nb"} 1`,
    'http_open_streams 1',
    'http_request_seconds_count{method="POST",route="/v1/conversations/:conversationId/turns",status="202"} 1',
  ]) {
    expect.soft(lines).toContain(`turnkeeper_${line}`);
  }
});

test("with Redis gone, metrics say so, and keep HTTP's own", async ({ serve, ownRedis }) => {
  const redis = await ownRedis();
  const desk = await serve({ redis: redis.url, audited: false, model: undefined });
  await redis.stop();
  const operator = desk.as(people.operator);
  await operator.get('/healthz');
  const [{ text }, exported] = await Promise.all([operator.get('/metrics'), operator.get('/v1/export')]);
  expect(text).toMatch(/^turnkeeper_redis_up 0$.*route="\/healthz"/ms);
  expect(exported.body).toMatchObject({ code: 'unavailable' });
});
