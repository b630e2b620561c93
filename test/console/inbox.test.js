import { expect } from 'vitest';
import { emailOf, refundOf } from './agent.js';
import { axeViolations, button, card, person, sheet, shows, test, tokenOf, turnHash } from './office.js';

const titles = (page) => page.getByRole('article').getByRole('heading', { level: 2 }).allTextContents();

test('a sign-in link becomes a cookie that scripts cannot read, and leaves the address bar', async ({
  office,
}) => {
  const page = await office.newPage();
  await page.goto(`${office.url}/#token=${await tokenOf('ana')}`);
  await shows(page, 'Nothing is waiting for you');
  expect(page.url()).toBe(`${office.url}/#/`);
  expect(await page.context().cookies()).toMatchObject([{ httpOnly: true, sameSite: 'Strict' }]);
  expect(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length])).toEqual([
    '',
    0,
    0,
  ]);

  await button(page, 'Sign out').click();
  await page.getByLabel('Sign-in link').fill(`${office.url}/#token=${await tokenOf('ben')}`);
  expect(await page.context().cookies()).toEqual([]);
  await button(page, 'Sign in').click();
  await shows(page.getByRole('banner'), 'ben');

  await page.context().clearCookies();
  await office.ask(refundOf(10));
  await page.getByLabel('Sign-in link').waitFor();
});

test('the card under the pointer stays there, whatever happens to the others', async ({ office }) => {
  const [denied, edited, aimedAt] = [
    await office.ask(refundOf(10)),
    await office.ask(refundOf(2400)),
    await office.ask(refundOf(30)),
  ];
  const page = await office.visit('ana', '#/', { viewport: { width: 390, height: 2000 } });
  await Promise.all([40, 50].map((dollars) => office.ask(refundOf(dollars))));
  await expect.poll(() => titles(page), { timeout: 20_000 }).toHaveLength(5);
  const approve = button(card(page, '$30'), 'Approve');
  await approve.hover();
  const before = await approve.boundingBox();

  await office.keeper.deny(denied.calls[0], person('ben'));
  await office.keeper.approve(edited.calls[0], {
    ...person('ben'),
    input: refundOf(2000, 'x\n'.repeat(9)).input,
  });
  await office.ask(refundOf(60));
  for (const text of ['Denied by ben', 'Someone changed the details', '$60']) await shows(page, text);
  expect(Math.abs((await approve.boundingBox()).y - before.y)).toBeLessThan(2);

  await page.mouse.down();
  await page.mouse.up();
  await office.desk.ended(aimedAt);
  expect(office.tools.refund.runs).toMatchObject([{ input: { dollars: 30 } }]);
});

test('a card that has just moved takes no click', async ({ office }) => {
  const first = await office.ask(refundOf(10));
  await office.ask(refundOf(20));
  const page = await office.visit('ana');
  await card(page, '$20').waitFor();
  await office.keeper.deny(first.calls[0], person('ben'));

  const clickable = await button(page, 'Clear 1 finished').evaluate(async (clear) => {
    const moving = document.querySelectorAll('article')[1];
    const atRest = () => Promise.all(moving.getAnimations().map(({ finished }) => finished));
    await atRest();
    const before = getComputedStyle(moving).pointerEvents;
    clear.click();
    await new Promise(requestAnimationFrame);
    const during = getComputedStyle(moving).pointerEvents;
    await atRest();
    return [before, during, getComputedStyle(moving).pointerEvents];
  });
  expect(clickable).toEqual(['auto', 'none', 'auto']);
});

test('behind a long queue, a new request is announced and is one click away', async ({ office }) => {
  await Promise.all(Array.from({ length: 45 }, (_, at) => office.ask(refundOf(at + 1))));
  const page = await office.newPage();
  const newestRead = page.waitForResponse(/newestFirst/);
  await page.goto(`${office.url}/#token=${await tokenOf('ana')}`);
  await Promise.all([newestRead, shows(page, '20+ waiting')]);
  await button(page, 'Show more').click();
  await shows(page, '40+ waiting');
  const shown = await titles(page);

  for (const dollars of [777, 888]) {
    await office.ask(refundOf(dollars));
    const notice = page.getByRole('button', { name: `1 new Refund $${dollars}` });
    await notice.waitFor();
    expect(await axeViolations(page)).toEqual([]);
    expect((await titles(page))[0]).toBe(dollars === 777 ? shown[0] : 'Refund $777 on order 1042');
    await notice.click();
    await page.getByRole('article').first().getByText(`$${dollars}`).waitFor();
  }
});

test('filters narrow the inbox, and outlast a reload', async ({ office }) => {
  await office.ask(refundOf(10));
  await office.ask(emailOf());
  const page = await office.visit('ana');
  await button(page, 'Filters').click();
  await page.getByLabel('Agent').selectOption('support');
  await page.getByLabel('Action').selectOption('Send email');
  await shows(page, '1 waiting');
  await page.reload();
  await shows(page, '1 waiting');
  expect(await titles(page)).toEqual(['Email maya@example.com']);
  expect(await axeViolations(page)).toEqual([]);

  await page.getByLabel('Conversation').fill('c1');
  await page.keyboard.press('Enter');
  await button(page, 'Clear filters').click();
  await shows(page, '2 waiting');
});

test('an open page catches up after a server restart', async ({ office }) => {
  const decided = await office.ask(refundOf(10));
  const page = await office.visit('ana');
  await card(page, '$10').waitFor();

  await office.stopServer();
  await shows(page, 'Offline');
  await button(page, 'Approve').click();
  await shows(page, 'The server did not confirm this');
  await office.keeper.deny(decided.calls[0], person('ben'));
  const added = await office.ask(refundOf(20));
  await office.startServer();

  await page.getByText('Offline').waitFor({ state: 'detached' });
  await shows(card(page, '$10'), 'Denied by ben');
  await button(card(page, '$20'), 'Approve').click();
  await office.desk.ended(added);
  expect(office.tools.refund.runs).toMatchObject([{ input: { dollars: 20 } }]);
});

test('markup stays text, and invisible characters are shown', async ({ office }) => {
  const markup =
    '<img src="/pixel"><script>document.title = "ran"</script> ![](/pixel) <a href="/away">here</a>';
  const email = emailOf({
    to: ['maya@\u202Emoc.example'],
    subject: 'pay\u200B\u200B\u200Bnow\u{E0041}',
    body: markup,
    [markup]: 1,
  });
  const turn = await office.ask([markup, email], { input: markup });
  const page = await office.visit('ana');

  for (const hash of ['#/', turnHash(turn)]) {
    await page.goto(`${office.url}/${hash}`);
    await shows(page, hash === '#/' ? 'Open the conversation' : 'Who did what');
    await expect.poll(() => page.getByText(markup).count(), { timeout: 20_000 }).toBe(4);
    expect(await page.locator('main :is(img, script, a[href="/away"])').count()).toBe(0);
    const shown = page.getByRole('article');
    expect(await shown.locator('mark').allTextContents()).toEqual([
      'U+202E',
      'U+202E',
      'U+200B ×3',
      'U+E0041',
    ]);
    expect(await shown.textContent()).not.toMatch(/\p{Cf}/u);
  }
  await button(page, 'Edit').click();
  await shows(sheet(page), 'With its invisible characters: payU+200B ×3now');
  expect(await axeViolations(page)).toEqual([]);
});

test('a huge input says how much more there is, and fits a phone', async ({ office }) => {
  await office.ask(
    emailOf({
      body: 'x'.repeat(1_000_000),
      lines: Array.from({ length: 50_000 }, () => ({ a: { b: { c: 1 } } })),
    }),
  );
  const page = await office.visit('ana', '#/', { viewport: { width: 390, height: 844 } });
  await button(page, '… 999,000 more characters').click();
  await button(page, '… 990,000 more characters').waitFor();
  await button(page, '… 49,980 more items').waitFor();
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(390);
});
