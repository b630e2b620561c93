import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { ToolError } from '../dist/index.js';
import { send } from './receiver.js';

const input = z.object({ amount: z.number() });

async function* model({ step, context: { calls, isSlow, isPoison } }) {
  if (isPoison) process.kill(process.pid, 'SIGKILL');
  yield { type: 'text', text: `Step ${step}` };
  if (isSlow) await setTimeout(50);
  if (step === 0) for (const call of calls) yield { type: 'tool-call', ...call };
  if (isSlow) await setTimeout(50);
}

/** Its model makes the calls that the turn's context lists. */
export function chaosAgent(receiverPort) {
  function writing(effect, action, more) {
    async function run(values, { idempotencyKey: key, attempt }) {
      const { refused } = await send(receiverPort, { action, key, attempt, input: values });
      if (refused) throw new ToolError('This attempt came too late');
      return 'done';
    }
    return { description: effect, input, effect, run, retry: { backoffMs: 50 }, ...more };
  }

  async function lookup(_, { idempotencyKey: key, attempt }) {
    const { happened } = await send(receiverPort, { action: 'lookup', key, attempt });
    return happened ? { happened, output: 'done' } : { happened, final: true };
  }

  const tools = {
    read: { description: 'read', input, effect: 'read', run: () => 'seen' },
    keyed: writing('idempotent', 'put'),
    once: writing('once', 'append'),
    traceable: writing('once', 'append', { lookup }),
  };

  return { model, tools };
}
