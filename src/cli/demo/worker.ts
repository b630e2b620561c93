// The demo's worker: a process of its own, so that it can really be killed.
import { pino } from 'pino';
import { createKeeper } from '../../index.ts';
import { refundDesk } from './refund-desk.ts';

const [namespace, paymentsUrl = ''] = process.argv.slice(2);
process.once('disconnect', () => process.exit());
const keeper = await createKeeper({ namespace, logger: pino({ level: 'error' }, process.stderr) });
await keeper.startWorker({ agents: { support: refundDesk(paymentsUrl) } });
