import { expect } from 'vitest';
import { launchBrowser } from '../support/browser.js';
import { people, test } from './service.js';

test('Bull Board shows a browser which turn a job is for, and loads nothing from elsewhere', async ({
  serve,
  cleanUp,
}) => {
  const desk = await serve();
  await desk.submit('Hello', { agent: 'night/shift', conversationId: '<b>c1</b>', turnId: 't1' });
  const [name, value] = (await desk.as(people.operator).post('/v1/session')).headers['set-cookie'][0].split(
    /[=;]/,
  );

  const browser = await launchBrowser();
  cleanUp(() => browser.close());
  const page = await browser.newPage({ locale: 'en-US' });
  await page.context().addCookies([{ name, value, url: desk.url }]);
  const faults = [];
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('pageerror', ({ message }) => faults.push(message));
  await page.route(
    ({ origin }) => origin !== desk.url,
    (route) => faults.push(route.request().url()) && route.abort(),
  );

  await page.goto(`${desk.url}/admin/queues`);
  await page.getByRole('link', { name: 'night/shift' }).first().click();
  await page.getByText('<b>c1</b> / t1').waitFor();
  expect(faults).toEqual([]);
});
