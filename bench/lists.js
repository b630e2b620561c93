// Pages and decisions while many calls wait.
import { z } from 'zod';
import { text200 } from './approval-turn.js';
import { onFreshRedis, sampled, timed } from './stage.js';

const TENANTS = 100;
const write = { description: 'Has an effect', input: z.object({ text: z.string() }), run() {} };

async function* model({ conversationId, step }) {
  const toolName = conversationId.endsWith('777') ? 'rare' : 'common';
  if (step === 0) yield { type: 'tool-call', toolName, input: { text: text200() } };
}

export const lists = ({ waiting }) =>
  onFreshRedis(async ({ keeper }) => {
    const agent = { model, tools: { common: write, rare: write } };
    await keeper.startWorker({ agents: { a: agent, b: agent } });
    let parked = 0;
    async function client() {
      while (parked < waiting) {
        const n = parked++;
        if (n % 20_000 === 0) console.error(`Parking turns: ${n} of ${waiting}`);
        const by = { id: `user-${n}`, tenant: `tenant-${n % TENANTS}` };
        await keeper.wait(
          await keeper.submit({ agent: n % 2 ? 'a' : 'b', conversationId: `c${n}`, input: text200(), by }),
        );
      }
    }
    await Promise.all(Array.from({ length: 256 }, client));

    /** Pages on through the list, and starts over at its end. */
    function paging(what, list, filter) {
      let cursor;
      return sampled(`${what}, ${waiting} waiting`, 200, () =>
        timed(async () => ({ cursor } = await list({ ...filter, cursor }))),
      );
    }

    const rows = [
      await paging('inbox page of 50', keeper.inbox, {}),
      await paging('inbox page by tenant', keeper.inbox, { tenant: 'tenant-77' }),
      await paging('inbox page by tenant, agent and a rare tool', keeper.inbox, {
        tenant: 'tenant-77',
        agent: 'a',
        toolName: 'rare',
      }),
      await paging('listTurns page by status', keeper.listTurns, { status: ['requested', 'blocked'] }),
      await paging('listConversations page', keeper.listConversations, {}),
    ];
    const { items } = await keeper.inbox({ limit: 200 });
    rows.push(
      await sampled(`approve, ${waiting} waiting`, items.length, (at) =>
        timed(() => keeper.approve(items[at], { by: 'approver' })),
      ),
    );
    return rows;
  });
