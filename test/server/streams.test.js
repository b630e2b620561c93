import { once } from 'node:events';
import { expect } from 'vitest';
import { scripted } from '../support/model.js';
import { endsTurn, eventsUntil, gate, shownText } from '../support/signals.js';
import { pathOf, people, test, tokenFor } from './service.js';

const EVENTS = '/v1/conversations/c1/events';
const owned = { by: { id: 'olga', tenant: 'acme' } };

test('a stream dropped mid-answer resumes from Last-Event-ID, with no gap or repeat', async ({ serve }) => {
  const rest = gate();
  const desk = await serve({ model: scripted(['one\n\ndata: ', rest, 'two ', 'three']) });
  const owner = desk.as(people.owner);
  await desk.submit('Count', owned);
  const before = await eventsUntil((await owner.get(EVENTS)).events, ({ type }) => type === 'text');
  rest.open();
  const resumed = await owner.get(`${EVENTS}?after=${before[0].id}`, { 'last-event-id': before.at(-1).id });
  const events = [...before, ...(await eventsUntil(resumed.events))];

  expect(shownText(events)).toBe('one\n\ndata: two three');
  const factsOf = (all) => all.filter(({ fact }) => fact).map(({ fact }) => fact);
  expect(factsOf(events)).toEqual(factsOf(await eventsUntil(desk.keeper.watch('c1'))));
  expect(events.filter(({ id, cursor, event }) => id !== cursor || event)).toEqual([]);
});

test('a stream can be read through `inject`', async ({ serve }) => {
  const desk = await serve();
  await desk.asked('Hello');
  const headers = { authorization: `Bearer ${await tokenFor(people.owner)}` };
  const reply = await desk.server.inject({ url: EVENTS, headers, payloadAsStream: true });
  const chunk = await reply.stream().find((each) => each.includes('data: '));
  expect(String(chunk)).toContain('turn.submitted');
});

test('a cursor that is none is a 400, and one from elsewhere a last event', async ({ serve }) => {
  const desk = await serve();
  await desk.asked('Hello');
  const { cursor } = await desk.asked('Hello', { conversationId: 'c2' });
  const owner = desk.as(people.owner);
  expect(await owner.get(EVENTS, { 'last-event-id': 'x' })).toMatchObject({ status: 400 });
  const { events } = await owner.get(`${EVENTS}?after=${cursor}`);
  expect(await eventsUntil(events)).toMatchObject([{ event: 'problem', code: 'invalid_input' }]);
});

test('a quiet stream has heartbeats, and ends when its token expires', async ({ serve }) => {
  const desk = await serve({ server: { heartbeatMs: 250 } });
  const { cursor } = await desk.asked('Hello');
  const owner = desk.as(await tokenFor({ ...people.owner, expiresInMs: 3000 }));
  const { events } = await owner.get(`${EVENTS}?after=${cursor}`);
  expect(await eventsUntil(events)).toContainEqual({ comment: '' });
  expect(await owner.get(EVENTS)).toMatchObject({ status: 401 });
});

test('a reader that stalls holds one event in memory, is dropped, and loses nothing', async ({ serve }) => {
  const desk = await serve({ server: { heartbeatMs: 250 }, model: scripted('Noted.') });
  const MESSAGE_BYTES = 1_000_000;
  const TURNS = 16;
  await desk.asked('Hello');
  await desk.worker.close();
  for (let turn = 1; turn < TURNS; turn++) await desk.submit('x'.repeat(MESSAGE_BYTES), owned);

  const connected = once(desk.server.server, 'connection');
  const stalled = await desk.as(people.owner).get(EVENTS);
  const [socket] = await connected;
  const heldBytes = await new Promise((resolve) =>
    socket.prependOnceListener('timeout', () => resolve(socket.writableLength)),
  );
  expect(heldBytes).toBeGreaterThan(0);
  expect(heldBytes).toBeLessThan(1.1 * MESSAGE_BYTES);
  expect(socket.destroyed).toBe(true);

  const seen = [];
  const submitted = () => seen.filter(({ fact }) => fact?.type === 'turn.submitted').length;
  const readOn = ({ events }) => eventsUntil(events, (event) => seen.push(event) && submitted() === TURNS);
  await expect(readOn(stalled)).rejects.toThrow('aborted');
  await readOn(await desk.as(people.owner).get(`${EVENTS}?after=${seen.findLast(({ id }) => id).id}`));
  expect(new Set(seen.map(({ turnId }) => turnId).filter(Boolean)).size).toBe(TURNS);
});

test('the inbox stream says "changed" on connecting and on a new request', async ({ serve }) => {
  const desk = await serve();
  const approver = desk.as(people.approver);
  const { events } = await approver.get('/v1/inbox/events');
  expect((await events.next()).value).toEqual({ event: 'changed' });
  await desk.submit('refund', owned);
  do expect((await events.next()).value).toEqual({ event: 'changed' });
  while ((await approver.get('/v1/inbox')).body.items.length === 0);
});

test('closing the server ends its streams and waits, and the turn goes on', async ({ serve }) => {
  const desk = await serve();
  const turn = await desk.asked('refund');
  const owner = desk.as(people.owner);
  const arrived = once(desk.server.server, 'request');
  const waiting = owner.get(`${pathOf(turn)}/wait?until=ended`);
  await arrived;
  const { events } = await owner.get(EVENTS);

  await desk.server.close();
  expect(await waiting).toMatchObject({ status: 202 });
  expect((await eventsUntil(events)).some(endsTurn)).toBe(false);
  await desk.keeper.approve(turn.calls[0], { by: 'ana' });
  expect((await desk.ended(turn)).status).toBe('committed');
});
