import { z } from 'zod';
import { tool } from './desk.js';
import { call, scripted } from './model.js';

export const as = (id, ...roles) => ({ by: { id, roles } });
const amountOf = ({ messages }) => Number(messages.findLast(({ role }) => role === 'user').parts[0].text);

/** A desk whose model asks to pay the amount that the user names, with `cai` as the user. */
export async function payDesk(open, options) {
  const pay = tool({ input: z.object({ amount: z.number().refine((amount) => amount !== 13) }), ...options });
  const model = scripted((request) => call('pay', { amount: amountOf(request) }), 'Done');
  const desk = await open({ model, tools: { pay } });
  const request = async (amount = 100, more = {}) =>
    (await desk.ask(`${amount}`, { by: 'cai', ...more })).calls[0];
  const outcome = async (asked) => (await desk.ended(asked)).calls[0];
  return { desk, keeper: desk.keeper, pay, model, request, outcome };
}
