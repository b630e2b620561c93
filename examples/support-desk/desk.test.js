import { createTestKeeper, scriptedModel } from 'turnkeeper/testing';
import { expect, onTestFinished, test } from 'vitest';
import { supportDesk } from './desk.ts';
import { startPayments } from './payments.ts';

const support = { id: 'sam', roles: ['support'] };
const finance = (id) => ({ id, roles: ['finance'] });

/** A desk whose model asks for these refunds of order 108, all in one step. */
async function deskRefunding(...amounts) {
  const payments = await startPayments();
  const calls = amounts.map((dollars) => ({
    type: 'tool-call',
    toolName: 'refund',
    input: { order: '108', dollars },
  }));
  const agent = supportDesk(scriptedModel([calls, 'Done.']), payments.url);
  const keeper = await createTestKeeper({ agents: { refunds: agent } });
  onTestFinished(() => keeper.close().then(payments.close));

  const submitted = await keeper.submit({ agent: 'refunds', conversationId: 'c1', input: 'Hi', by: 'kim' });
  const { calls: asked } = await keeper.wait(submitted);
  const outcome = async () => (await keeper.wait(submitted, { until: 'ended' })).calls[0];
  return { keeper, asked, outcome, paid: () => payments.refunds.map(({ dollars }) => dollars) };
}

test('a small refund is paid unasked', async () => {
  const { paid } = await deskRefunding(20);
  expect(paid()).toEqual([20]);
});

test('small refunds that add up need an approval', async () => {
  const { asked, paid } = await deskRefunding(15, 15);
  expect(asked.map(({ status }) => status)).toEqual(['approved', 'requested']);
  expect(paid()).toEqual([]);
});

test('a large refund needs two people from finance', async () => {
  const { keeper, asked, outcome, paid } = await deskRefunding(2400);
  await expect(keeper.approve(asked[0], { by: support })).rejects.toMatchObject({ code: 'forbidden' });
  expect(await keeper.approve(asked[0], { by: finance('ana') })).toMatchObject({ resumed: false });
  await keeper.approve(asked[0], { by: finance('ben') });
  await outcome();
  expect(paid()).toEqual([2400]);
});

test('a crash between the payment and its receipt pays once', async () => {
  const { keeper, asked, outcome, paid } = await deskRefunding(120);
  const crashed = keeper.crashAfterEffect('refund');
  await keeper.approve(asked[0], { by: support });
  await crashed;
  expect(await outcome()).toMatchObject({ status: 'succeeded', attempts: 2 });
  expect(paid()).toEqual([120]);
});

test('a request that nobody decides in a day expires', async () => {
  const { keeper, outcome, paid } = await deskRefunding(120);
  await keeper.advanceTime(25 * 60 * 60_000);
  expect(await outcome()).toMatchObject({ status: 'expired' });
  expect(paid()).toEqual([]);
});

test("the provider's refusal reaches the model, and is not retried", async () => {
  const { keeper, asked, outcome } = await deskRefunding(9000);
  for (const id of ['ana', 'ben']) await keeper.approve(asked[0], { by: finance(id) });
  expect(await outcome()).toMatchObject({
    status: 'failed',
    attempts: 1,
    error: expect.stringContaining('$2400 left'),
  });
});
