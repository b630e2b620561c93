import { defineAgent, defineTool, KeyConflictError, type Model, ToolError } from 'turnkeeper';
import { z } from 'zod';

const input = z.object({ order: z.string(), dollars: z.number().positive() });

export function supportDesk(model: Model, paymentsUrl: string) {
  const refund = defineTool({
    description: 'Refund an order, in full or in part',
    input,
    summary: ({ order, dollars }) => `Refund $${dollars} on order ${order}`,

    // The provider honours keys, so after a crash the call is simply sent again.
    effect: 'idempotent',

    approval: {
      // The strictest tier is the default, since it is what applies if `when` throws.
      roles: ['finance'],
      quorum: 2,
      excludeRequester: true,
      expiresInMs: 24 * 60 * 60_000,
      when({ dollars }, { calls }) {
        // With the turn's earlier refunds, so that a large one cannot pass as several small ones.
        const total = calls
          .filter(({ toolName }) => toolName === 'refund')
          .reduce((sum, call) => sum + input.parse(call.input).dollars, dollars);
        if (total <= 20) return false;
        return total <= 1000 ? { roles: ['support', 'finance'], quorum: 1 } : true;
      },
    },

    async run(request, { idempotencyKey, signal }) {
      const response = await fetch(paymentsUrl, {
        method: 'POST',
        headers: { 'idempotency-key': idempotencyKey },
        body: JSON.stringify(request),
        signal,
      });
      if (response.ok) return response.json();
      // Only a refusal proves that nothing was paid. Any other error leaves the attempt in doubt.
      if (response.status === 402) throw new ToolError(String(await response.json()));
      if (response.status === 422) throw new KeyConflictError(String(await response.json()));
      throw new Error(`The provider answered ${response.status}`);
    },
  });

  return defineAgent({
    model,
    instructions: 'You work at a support desk. Refund what the customer asks for, and say what came of it.',
    tools: { refund },
  });
}
