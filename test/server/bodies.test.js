import { expect } from 'vitest';
import { pathOf, people, test } from './service.js';

// What is passed to the library may be posted as it is.

test('a whole Call may be posted back, and its input is an edit only if changed', async ({ serve }) => {
  const desk = await serve();
  const approver = desk.as(people.approver);
  const turn = await desk.asked('refund refund refund');
  const [kept, edited, denied] = await Promise.all(
    turn.calls.map(async (call) => (await approver.get(pathOf(call))).body),
  );
  const post = (call, verb, body) => approver.post(`${pathOf(call)}/${verb}`, body);

  expect((await post(kept, 'approve', edited)).body.detail).toContain('body.callId');
  expect((await post(kept, 'approve', { ...kept, alwas: true })).body.detail).toContain('alwas');
  expect((await post(kept, 'approve', { decisions: [{ approved: false }] })).status).toBe(400);
  expect((await post(kept, 'approve', { ...kept, inputHash: 'other' })).body.code).toBe('stale');

  expect((await post(kept, 'approve', kept)).body.call).not.toHaveProperty('originalInput');
  await post(edited, 'approve', { ...edited, input: { dollars: 40 } });
  await post(denied, 'deny', { ...denied, reason: 'Twice is enough' });
  expect((await desk.ended(turn)).calls).toMatchObject([
    { status: 'succeeded', input: { dollars: 100 } },
    { status: 'succeeded', input: { dollars: 40 } },
    { status: 'denied' },
  ]);
});

test('a call in doubt is resolved as of the Call that is posted back', async ({ serve }) => {
  const desk = await serve();
  const [call] = (await desk.asked('flaky')).calls;
  const resolve = async (seen) =>
    (await desk.as(people.approver).post(`${pathOf(call)}/resolve`, { ...seen, outcome: 'failed' })).body;
  expect(await resolve({ ...call, receipts: [{}] })).toMatchObject({ code: 'stale' });
  expect(await resolve(call)).toMatchObject({ status: 'failed' });
});

test("`by` may name the token's holder, and never takes effect", async ({ serve }) => {
  const desk = await serve();
  const submit = (by) =>
    desk
      .as(people.owner)
      .post('/v1/conversations/c1/turns', { agent: 'support', conversationId: 'c1', input: 'refund', by });
  expect((await submit({ id: 'olga', tenant: 'globex' })).status).toBe(400);
  const [call] = (await desk.keeper.wait((await submit('olga')).body)).calls;

  const approve = (claims, by) => desk.as(claims).post(`${pathOf(call)}/approve`, { by });
  expect((await approve(people.neighbour, 'ana')).status).toBe(404);
  expect((await approve(people.owner, { id: 'olga', roles: ['approver'] })).status).toBe(403);
  expect((await approve(people.approver, 'fay')).status).toBe(400);
  expect((await approve(people.approver, 'ana')).body.call.decisions).toMatchObject([{ by: 'ana' }]);
});

test("a conversation's export may be imported as the JSON that it is", async ({ serve }) => {
  const desk = await serve();
  const operator = desk.as(people.operator);
  await desk.asked('Hello');
  const { body } = await operator.get('/v1/conversations/c1/export');
  await operator.delete('/v1/conversations/c1');
  expect((await operator.post('/v1/import', body)).body).toMatchObject({ imported: 1, refused: 0 });
});
