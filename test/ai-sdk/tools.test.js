import { describe, expect } from 'vitest';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { by, test } from '../support/desk.js';
import { call, scripted } from '../support/model.js';
import { majors } from './majors.js';

describe.for(majors)(
  'toolsFromAiSdk, with ai $major',
  ({ ai, major, adapter: { toolsFromAiSdk }, providers }) => {
    const pay = (more) =>
      ai.tool({
        description: 'Pays',
        inputSchema: z.object({ amount: z.number() }),
        execute: () => 'paid',
        ...more,
      });

    async function propose(open, tool, input = { amount: 5 }, policy = {}) {
      const model = scripted(call('pay', input), 'Done.');
      const desk = await open({ model, tools: toolsFromAiSdk({ pay: tool }, { pay: policy }) });
      const turn = await desk.ask('Pay', { context: { account: 7 } });
      return { desk, model, proposed: turn.calls[0] };
    }

    test.for([
      ['true', { needsApproval: true }, {}, 'requested'],
      ['true, on a read', { needsApproval: true }, { effect: 'read', approval: undefined }, 'requested'],
      ['false', { needsApproval: false }, {}, 'succeeded'],
      ['false, under a policy that asks', { needsApproval: false }, { approval: true }, 'requested'],
      ['not given', {}, {}, 'requested'],
      ['not given, on a read', {}, { effect: 'read' }, 'succeeded'],
      ['a function that says yes', { needsApproval: async ({ amount }) => amount > 1 }, {}, 'requested'],
      ['a function that says no', { needsApproval: ({ amount }) => amount > 9 }, {}, 'succeeded'],
      [
        'a function of the messages',
        { needsApproval: (_, { messages }) => messages.length > 0 },
        {},
        'requested',
      ],
      ['not given, and neither is execute', { execute: undefined }, {}, 'awaiting-answer'],
    ])('needsApproval is %s', async ([, more, policy, status], { open }) => {
      expect((await propose(open, pay(more), undefined, policy)).proposed.status).toBe(status);
    });

    test('execute gets the parsed input, the idempotency key and the context; its last value counts', async ({
      open,
    }) => {
      const inputSchema = z.object({ amount: z.number().transform((dollars) => dollars * 100) });
      async function* execute(input, { toolCallId, context, experimental_context, abortSignal }) {
        yield 'working';
        yield [input, toolCallId, major === 6 ? experimental_context : context, abortSignal.aborted];
      }
      const { desk, proposed } = await propose(open, pay({ inputSchema, execute }));
      await desk.keeper.approve(proposed, by);
      const [{ output, idempotencyKey }] = (await desk.ended(proposed)).calls;
      expect(output).toEqual([{ amount: 500 }, idempotencyKey, { account: 7 }, false]);
    });

    const bare = { type: 'object', properties: { amount: { type: 'number' } }, required: ['amount'] };
    test.for([
      ['zod 4', z.object({ amount: z.number() })],
      ['zod 3', z3.object({ amount: z3.number() })],
      ['bare JSON Schema', ai.jsonSchema(bare)],
    ])('a schema in %s is shown to the model, and checks its input', async ([, inputSchema], { open }) => {
      const { model, proposed } = await propose(open, pay({ inputSchema }), { amount: 'five' });
      expect(model.requests[0].tools).toMatchObject([
        { name: 'pay', description: 'Pays', inputSchema: bare },
      ]);
      expect(proposed).toMatchObject({ status: 'failed', error: expect.stringMatching(/number.*amount/s) });
    });

    test('input that a bare schema allows runs as it is', async ({ open }) => {
      const properties = {
        format: { type: 'string', format: 'uri' },
        name: { type: 'string', pattern: '^\\p{L}+$' },
        count: { type: 'number', default: 1 },
      };
      const input = { format: 'a/b', name: 'Åse', more: true };
      const inputSchema = ai.jsonSchema({ type: 'object', properties });
      const { proposed } = await propose(
        open,
        pay({ inputSchema, needsApproval: false, execute: (given) => given }),
        input,
      );
      expect(proposed.output).toEqual(input);
    });

    const image =
      major === 6
        ? { type: 'image-data', data: 'AQID', mediaType: 'image/png' }
        : { type: 'file', data: { type: 'data', data: new Uint8Array([1, 2, 3]) }, mediaType: 'image/png' };
    test.for([
      ['text', ({ output }) => ({ type: 'text', value: `${output}!` }), 'paid!'],
      [
        'an image',
        () => ({ type: 'content', value: [image, { type: 'text', text: 'A receipt' }] }),
        {
          type: 'content',
          text: 'A receipt',
          files: [{ mediaType: 'image/png', url: 'data:image/png;base64,AQID' }],
        },
      ],
      ['a throw', () => Promise.reject(new Error('no')), expect.stringMatching(/^The call succeeded/)],
    ])('toModelOutput gives %s', async ([, toModelOutput, output], { open }) => {
      const { proposed } = await propose(open, pay({ needsApproval: false, toModelOutput }));
      expect(proposed).toMatchObject({ status: 'succeeded', output });
    });

    test('a throw leaves the call in doubt, unless the tool says that a replay is safe', async ({ open }) => {
      async function statusOf(more) {
        let runs = 0;
        const execute = () => (runs++ === 0 ? Promise.reject(new Error('reset')) : 'paid');
        const tool = pay({ needsApproval: false, execute, ...more });
        return (await propose(open, tool, undefined, { retry: { backoffMs: 1 } })).proposed.status;
      }
      expect([await statusOf(), await statusOf({ replay: 'safe' })]).toEqual(['unknown', 'succeeded']);
    });

    test('a mistake is named at once', () => {
      expect(() => toolsFromAiSdk({ pay: pay() }, { pey: {} })).toThrow('Did you mean "pay"?');
      expect(() => toolsFromAiSdk({ pay: pay() }, { pay: { efect: 'read' } })).toThrow(
        'Did you mean "effect"?',
      );
      expect(() => toolsFromAiSdk({ search: providers.anthropic.tools.webSearch_20250305() })).toThrow(
        'fromAiSdk(model, { tools })',
      );
    });
  },
);
