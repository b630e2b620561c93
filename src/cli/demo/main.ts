// A refund desk whose worker is killed at the worst moment: after the refund, before its receipt.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createKeeper, type Keeper, type Turn } from '../../index.ts';
import { startRedis } from '../../testing/start-redis.ts';
import { type Payments, startPayments } from './payments.ts';
import { askApproval, say, show } from './screen.ts';

const namespace = `turnkeeper-demo-${Date.now()}`;
let worker: ChildProcess | undefined;

// Leaving through exit lets the Redis and the worker that were started here be ended too.
process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
process.once('exit', () => worker?.kill('SIGKILL'));

try {
  process.exit((await demo()) ? 0 : 1);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}

async function demo(): Promise<boolean> {
  console.log('A refund desk. The model is scripted; Redis, the processes and the crash are real.');
  if (process.env.REDIS_URL)
    console.log(`Using REDIS_URL. The demo leaves its keys there, under ${namespace}:`);
  console.log();
  const redis = process.env.REDIS_URL || (await startRedis()).url;
  const keeper = await createKeeper({ redis, namespace });

  const payments = await startPayments(async (key, isRepeat) => {
    say('payments', isRepeat ? `has seen key ${key}, and pays nothing more` : `paid $120 under key ${key}`);
    if (isRepeat || !worker) return;
    worker.removeAllListeners('exit').kill('SIGKILL');
    await once(worker, 'exit');
    say('crash', `SIGKILL to worker ${worker.pid}, before it could store the receipt`);
    worker = startWorker(redis, payments);
    say('keeper', `worker ${worker.pid} starts, and waits for the dead one's lock to run out`);
  });
  worker = startWorker(redis, payments);

  const turn = await converse(keeper);
  const { ok, problems } = await keeper.audit();
  await keeper.close();
  console.log();
  say('result', `turn ${turn.status}`);
  say('result', `refunds at the receiver: ${payments.ledger.size} (from ${payments.requests} requests)`);
  say('result', ok ? 'audit clean' : `audit found problems: ${JSON.stringify(problems)}`);
  const approved = turn.calls.filter(({ decisions }) => decisions[0]?.approved);
  return ok && turn.status === 'committed' && payments.ledger.size === approved.length;
}

function startWorker(redis: string, payments: Payments): ChildProcess {
  const env = { ...process.env, REDIS_URL: redis };
  return fork(new URL('worker.js', import.meta.url), [namespace, payments.url], { env }).once('exit', () => {
    console.error('The worker ended unexpectedly.');
    process.exit(1);
  });
}

async function converse(keeper: Keeper): Promise<Turn> {
  const input = 'My kettle arrived broken. Please refund order 42.';
  say('customer', input);
  const turn = await keeper.submit({ agent: 'support', conversationId: 'order-42', input, by: 'customer' });
  for await (const event of keeper.watch(turn.conversationId, { after: turn.cursor })) {
    show(event);
    const type = event.type === 'fact' && event.fact.type;
    if (type === 'turn.committed' || type === 'turn.failed' || type === 'turn.blocked') break;
    if (type !== 'turn.requested') continue;
    for (const call of (await keeper.inbox()).items) {
      if (await askApproval(call)) await keeper.approve(call, { by: 'approver' });
      else await keeper.deny(call, { by: 'approver' });
    }
  }
  return keeper.getTurn(turn);
}
