// The inbox in Chromium while 10,000 calls wait: how soon it can be used, and how soon a new request shows.
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { createServer, signToken } from '../dist/server/index.js';
import { text200 } from './approval-turn.js';
import { onFreshRedis, quiet, sampled } from './stage.js';

const WAITING = 10_000;

const write = {
  description: 'Has an effect',
  input: z.object({ n: z.number(), text: z.string() }),
  summary: ({ n }) => `Request ${n}.`,
  approval: { when: ({ n }) => ({ roles: n % 100 === 0 ? ['support', 'finance'] : ['support'] }) },
  run() {},
};

async function* model({ context: n }) {
  yield { type: 'tool-call', toolName: 'write', input: { n, text: text200() } };
}

const APPROVERS = [
  { who: 'an approver of all', role: 'support', slowdown: 1 },
  { who: 'an approver of all, CPU slowed 4×', role: 'support', slowdown: 4 },
  { who: 'an approver of 1 in 100', role: 'finance', slowdown: 1 },
];

export const consoleInbox = () =>
  onFreshRedis(async ({ keeper }) => {
    await keeper.startWorker({ agents: { a: { model, tools: { write } } } });
    const ask = async (n) =>
      keeper.wait(await keeper.submit({ agent: 'a', conversationId: `c${n}`, input: text200(), context: n }));
    let asked = 0;
    async function client() {
      while (asked < WAITING) await ask(asked++);
    }
    await Promise.all(Array.from({ length: 256 }, client));

    const secret = randomBytes(32).toString('hex');
    const server = await createServer({ keeper, jwt: { secret }, logger: quiet });
    // Imported here, since that fetches a browser if there is none.
    const browser = await (await import('../test/support/browser.js')).launchBrowser();
    try {
      const url = await server.listen({ port: 0 });
      const rows = [];
      for (const { who, role, slowdown } of APPROVERS) {
        const link = `${url}/#token=${await signToken({ secret, sub: role, roles: [role] })}`;
        let page;
        rows.push(
          await sampled(`sign-in link to Approve painted, cold cache: ${who}`, 10, async () => {
            await page?.close();
            page = await phone(browser, slowdown);
            await page.goto(link, { waitUntil: 'commit' });
            return page.evaluate(async () => (await window.usableAt) - performance.timeOrigin);
          }),
          await sampled(`new request to its notice painted: ${who}`, 30, async () => {
            const n = (asked += 100);
            await page.evaluate(
              (text) => void (window.shownAt = window.paintOf('.arrivals', text)),
              `Request ${n}.`,
            );
            const [{ requestedAt }] = (await ask(n)).calls;
            return (await page.evaluate(() => window.shownAt)) - Date.parse(requestedAt);
          }),
        );
        await page.close();
      }
      return rows;
    } finally {
      await browser.close();
      await server.close();
    }
  });

async function phone(browser, slowdown) {
  const page = await browser.newPage({ viewport: { width: 390, height: 844 } });
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Emulation.setCPUThrottlingRate', { rate: slowdown });
  await page.addInitScript(() => {
    /** The time just after the first frame that holds this text. */
    window.paintOf = async (selector, text) => {
      do await new Promise(requestAnimationFrame);
      while (!document.querySelector(selector)?.textContent.includes(text));
      await new Promise((resolve) => setTimeout(resolve));
      return Date.now();
    };
    window.usableAt = window.paintOf('article button.primary:enabled', 'Approve');
  });
  return page;
}
