import { expect } from 'vitest';
import { inTurn } from '../support/model.js';
import { gate } from '../support/signals.js';
import { emailOf, outage, payout, refundOf } from './agent.js';
import { axeViolations, button, card, person, sheet, shows, test, turnHash } from './office.js';

const state = (page, name) => page.getByRole('img', { name: `State: ${name}` }).waitFor();
const said = (page) => page.locator('.said p').allTextContents();
const timeline = (page) => page.locator('.timeline li > bdi').allTextContents();

test('a turn streams live, across a restart and a reload, and tells who did what', async ({ office }) => {
  const [second, third] = [gate(), gate()];
  office.script.firstStep = ['one ', second, 'two ', third, 'three', refundOf(120)];
  const turn = await office.desk.submit('Count', { by: 'maya' });
  const page = await office.visit('olga', turnHash(turn));
  await state(page, 'Thinking');
  await shows(page, /^one $/);

  await office.stopServer();
  second.open();
  await office.startServer();
  await shows(page, 'one two');
  expect(await said(page)).toEqual(['Count', 'one two ']);
  await page.reload();
  await shows(page, 'one two');
  third.open();
  await state(page, 'Needs a person');

  await office.keeper.approve((await office.keeper.wait(turn)).calls[0], person('ben'));
  await state(page, 'Finished');
  await shows(page, 'The turn finished');
  expect(await said(page)).toEqual(['Count', 'one two three', 'That succeeded.']);
  expect(await timeline(page)).toEqual([
    'maya sent a message',
    'The agent asked for approval',
    'ben approved',
    'Sent',
    'Done',
    'The turn finished',
  ]);
});

test('the text of a step that broke off is taken back', async ({ office }) => {
  office.script.firstStep = inTurn(['A false start', new Error('socket hang up')], 'The reply');
  const page = await office.visit('olga', turnHash(await office.ask([])));
  await shows(page, 'The turn finished');
  expect(await said(page)).toEqual(['Hello', 'The reply']);
});

test('a failed turn is found, retried and cancelled', async ({ office }) => {
  await office.ask('Hi');
  office.script.firstStep = inTurn(outage, refundOf(120));
  const turn = await office.ask([], { input: 'Refund me' });
  const page = await office.visit('olga', '#/activity');
  await page.getByLabel('Show').selectOption('Failed');
  await page.getByRole('link', { name: 'Refund me' }).click();
  await shows(page, 'The provider refused the key');
  expect(await axeViolations(page)).toEqual([]);

  await button(page, 'Retry').click();
  await state(page, 'Needs a person');
  await button(page, 'Cancel turn').click();
  await button(sheet(page), 'Cancel the turn').click();
  await state(page, 'Cancelled');
  await shows(page, 'olga cancelled the turn');
  expect((await office.keeper.getTurn(turn)).calls).toMatchObject([{ status: 'cancelled' }]);
});

test('the playground chats, and approves in place', async ({ office }) => {
  office.script.firstStep = ['I will write to her.', emailOf()];
  const page = await office.visit('ana', '#/playground');
  await page.getByLabel('Message').fill('Email Maya');
  await page.keyboard.press('Enter');
  await button(card(page, 'Email maya'), 'Approve').click();
  await shows(page, 'That succeeded.');
  expect(office.tools.sendEmail.runs).toHaveLength(1);

  office.script.firstStep = 'You are welcome.';
  await page.getByLabel('Message').fill('Thanks');
  await button(page, 'Send').click();
  await shows(page, 'You are welcome.');
  await page.reload();
  await shows(page, 'You are welcome.');
  expect(await said(page)).toEqual([
    'Email Maya',
    'I will write to her.',
    'That succeeded.',
    'Thanks',
    'You are welcome.',
  ]);
});

test('the overview counts, names what needs attention, and pauses an agent', async ({ office }) => {
  await Promise.all([office.ask(refundOf(10)), office.ask(payout), office.ask('Hi')]);
  const page = await office.visit('olga', '#/overview');
  await shows(page, '1 request in doubt');
  await shows(page, '1 turn ended in the last hour');
  expect(await page.locator('.figure').allTextContents()).toEqual([
    '2',
    expect.stringMatching(/^\d+ s$/),
    '0',
    '1',
  ]);
  const board = await page.getByRole('link', { name: 'Bull Board' }).getAttribute('href');
  expect((await page.request.get(office.url + board)).status()).toBe(200);

  const isPaused = async () => (await office.keeper.stats()).agents[0].paused;
  await button(page, 'Pause').click();
  await shows(page, '“support” is paused');
  expect(await isPaused()).toBe(true);
  await button(page, 'Resume').click();
  await button(page, 'Pause').waitFor();
  expect(await isPaused()).toBe(false);
});
