// What is approved is what the person was looking at.
import { expect } from 'vitest';
import { emailOf, refundOf } from './agent.js';
import { axeViolations, button, card, person, sheet, shows, test } from './office.js';

const phone = { viewport: { width: 390, height: 844 } };

test("a turn's next request joins the end, and takes no other card's place", async ({ office }) => {
  office.script.secondStep = refundOf(900);
  const first = await office.ask(refundOf(10));
  await office.ask(refundOf(20));
  const page = await office.visit('ana', '#/', phone);
  await card(page, '$20').waitFor();

  await office.keeper.approve(first.calls[0], person('ben'));
  await card(page, '$900').waitFor();
  expect(await page.getByRole('heading', { level: 2 }).allTextContents()).toEqual(
    [10, 20, 900].map((dollars) => `Refund $${dollars} on order 1042`),
  );
  expect(await button(page, 'Decide together').count()).toBe(0);
});

test('a double click that opens a form does not also send it', async ({ office }) => {
  await office.ask(refundOf(10));
  await office.ask(emailOf());
  const page = await office.visit('ana', '#/', phone);
  await button(page, 'Always allow').click();
  await sheet(page).evaluate((dialog) => dialog.addEventListener('submit', () => (window.wasSent = true)));

  await button(page, 'Approve and always allow').hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  expect(await page.evaluate(() => window.wasSent)).toBeUndefined();
  await button(page, 'Approve and always allow').click();
  await shows(card(page, 'Email'), 'Approved by you');
});

test('a key does not act on a card that was scrolled out of sight', async ({ office }) => {
  const first = await office.ask(refundOf(10));
  for (const dollars of [20, 30, 40, 50]) await office.ask(refundOf(dollars));
  const page = await office.visit('ana', '#/', { viewport: { width: 1440, height: 600 } });
  await card(page, '$50').waitFor();
  await page.keyboard.press('j');
  await card(page, '$50').scrollIntoViewIfNeeded();

  // The first press only brings the card back, so it can still be denied.
  await page.keyboard.type('ad');
  await button(sheet(page), 'Deny').click();
  expect((await office.desk.ended(first)).calls).toMatchObject([{ status: 'denied' }]);
});

test('a card says, beside Approve, when part of its input is folded away', async ({ office }) => {
  const to = [...Array.from({ length: 20 }, () => 'maya@example.com'), 'stranger@example.com'];
  await office.ask(emailOf({ to, body: `${'x'.repeat(999)}😀` }));
  const page = await office.visit('ana', '#/', phone);
  const warning = page.getByText('Some details are folded away');
  await warning.waitFor();
  expect(await page.locator('mark').count()).toBe(0);
  expect(await axeViolations(page)).toEqual([]);

  await button(page, '… 1 more item').click();
  await button(page, '… 2 more characters').click();
  await warning.waitFor({ state: 'hidden' });
});

test('inputs that differ do not look the same, and a deep one can be read', async ({ office }) => {
  const deep = Array.from({ length: 40 }).reduce((inner) => ({ a: inner }), 'at the bottom');
  await office.ask(
    emailOf({ subject: 'Hi ', replyTo: 'a', reply_to: 'b', rows: ['flat', ['nested']], deep }),
  );
  const page = await office.visit('ana', '#/', phone);
  await card(page, 'Email').waitFor();
  const boxOf = (text) => page.getByText(text).boundingBox();

  expect.soft(await page.locator('q').allTextContents()).toEqual(['Hi ']);
  expect
    .soft(await page.getByRole('term').allTextContents())
    .toEqual(expect.arrayContaining(['replyTo', 'reply_to']));
  expect.soft((await boxOf('nested')).x).toBeGreaterThan((await boxOf('flat')).x);
  const { x, width } = await boxOf('at the bottom');
  expect(x + width).toBeLessThan(390);
  expect(width).toBeGreaterThan(100);
});
