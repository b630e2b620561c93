// What `turnkeeper dev`, `worker` and `serve` load.
import type { Model } from 'turnkeeper';
import { supportDesk } from './desk.ts';
import { startPayments } from './payments.ts';

/** Scripted, so that it runs without a key. For a real one: fromAiSdk(anthropic('claude-sonnet-4-5')). */
const model: Model = async function* ({ messages }) {
  const last = messages.at(-1)?.parts[0];
  const [, dollars, order] = (last?.type === 'text' && /\$(\d+)\D+(\d+)/.exec(last.text)) || [];
  if (order) yield { type: 'tool-call', toolName: 'refund', input: { order, dollars: Number(dollars) } };
  else if (last?.type === 'tool-result')
    yield { type: 'text', text: `The refund's outcome: ${last.status}.` };
  else yield { type: 'text', text: 'Ask me like this: Refund $120 on order 42.' };
};

const payments = await startPayments();

export const agents = { refunds: supportDesk(model, payments.url) };
