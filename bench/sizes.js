// One turn at its usual size and at ten times that, to show how cost grows.
import { execFile } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { z } from 'zod';
import { text200 } from './approval-turn.js';
import { withServer } from './http.js';
import { onFreshRedis, sampled, timed } from './stage.js';

const echo = {
  description: 'Gives its input back',
  input: z.object({ text: z.string() }),
  approval: false,
  run: (input) => input,
};

async function* model({ step, context: { steps = 0, calls = 1, bytes = 200 } }) {
  if (step >= steps) return yield { type: 'text', text: text200() };
  const text = randomBytes((bytes * 3) / 4).toString('base64');
  for (let made = 0; made < calls; made++) yield { type: 'tool-call', toolName: 'echo', input: { text } };
}

const CASES = [
  ...[100, 1000].flatMap((earlier) => [
    { what: `after ${earlier} turns`, earlier },
    { what: 'the same with historyTurns: 10', earlier, agent: 'brief' },
  ]),
  ...[5, 50].map((steps) => ({ what: `${steps} steps`, context: { steps } })),
  ...[10, 100].map((calls) => ({ what: `a step of ${calls} calls`, context: { steps: 1, calls } })),
  ...[100, 1000].map((kb) => ({
    what: `a call with ${kb} KB in and out`,
    context: { steps: 1, bytes: kb * 1000 },
  })),
];

/** Each submits a turn, and gives it once it has ended. */
function interfacesTo(keeper, redisUrl, open, token) {
  const options = {
    cwd: new URL('..', import.meta.url),
    env: { ...process.env, REDIS_URL: redisUrl },
    maxBuffer: Infinity,
  };
  return {
    library: async (turn) => keeper.wait(await keeper.submit(turn)),
    async http({ conversationId, ...turn }) {
      const turns = `/v1/conversations/${conversationId}/turns`;
      return json(await open(token, `${turns}/${(await json(await open(token, turns, turn))).turnId}/wait`));
    },
    async cli({ agent, conversationId, input, context }) {
      const args = [
        'submit',
        '--wait',
        '--json',
        '--context',
        JSON.stringify(context),
        '--',
        agent,
        conversationId,
        input,
      ];
      return JSON.parse(
        (await promisify(execFile)(process.execPath, ['dist/cli/main.js', ...args], options)).stdout,
      );
    },
  };
}

export const sizes = () =>
  onFreshRedis(({ keeper, url }) =>
    withServer(url, false, async ({ open, tokenOf }) => {
      const bench = { model, tools: { echo }, maxSteps: 100 };
      await keeper.startWorker({ agents: { bench, brief: { ...bench, historyTurns: 10 } } });
      const interfaces = interfacesTo(keeper, url, open, await tokenOf('admin', 'admin'));
      const rows = [];
      for (const { what, earlier = 0, agent = 'bench', context = {} } of CASES) {
        const row = { what };
        const long = randomUUID();
        const turn = () => ({
          agent,
          conversationId: earlier ? long : randomUUID(),
          input: text200(),
          context,
        });
        for (let made = 0; made < earlier; made++) await interfaces.library(turn());
        for (const [name, run] of Object.entries(interfaces)) {
          const { p50Ms } = await sampled(`${what}, ${name}`, 7, () =>
            timed(async () => {
              if ((await run(turn())).status !== 'committed') throw new Error('A turn did not commit');
            }),
          );
          row[`${name}P50Ms`] = p50Ms;
        }
        rows.push(row);
      }
      return rows;
    }),
  );
