import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { type Agent, defineAgent, defineTool, type Model, type ModelPart } from '../../index.ts';

export function refundDesk(paymentsUrl: string): Agent {
  const refund = defineTool({
    description: 'Refund an order',
    input: z.object({ order: z.string(), dollars: z.number().positive() }),
    effect: 'idempotent',
    async run(input, { idempotencyKey, signal }) {
      const headers = { 'idempotency-key': idempotencyKey };
      const response = await fetch(paymentsUrl, {
        method: 'POST',
        headers,
        body: JSON.stringify(input),
        signal,
      });
      if (!response.ok) throw new Error(`The payment service answered ${response.status}`);
      return response.json();
    },
  });
  return defineAgent({ model: scriptedModel, tools: { refund } });
}

const scriptedModel: Model = async function* ({ messages }) {
  const last = messages.at(-1);
  if (last?.role !== 'tool') {
    yield* typed('Sorry about the kettle. I will refund order 42 in full.');
    yield { type: 'tool-call', toolName: 'refund', input: { order: '42', dollars: 120 } };
  } else if (last.parts[0]?.status === 'succeeded') {
    yield* typed('Done: $120 is on its way back to your card.');
  } else {
    yield* typed('The refund was not approved, so nothing was paid. A colleague will write to you.');
  }
};

async function* typed(sentence: string): AsyncGenerator<ModelPart> {
  for (const text of sentence.split(/(?<= )/)) {
    yield { type: 'text', text };
    await setTimeout(50);
  }
}
