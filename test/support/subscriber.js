// A subscriber that a test can kill. It tells its parent of each notice before it acknowledges it.
import { pino } from 'pino';
import { createKeeper } from '../../dist/index.js';

const keeper = await createKeeper({ ...JSON.parse(process.argv[2]), logger: pino({ level: 'silent' }) });
const answers = new Map();
process.on('message', (id) => answers.get(id)?.()).once('disconnect', () => process.exit());
await keeper.subscribe('ops', { types: ['call.requested', 'turn.ended'] }, ({ id, type, call, turn }) => {
  process.send({ id, type, conversationId: (call ?? turn).conversationId });
  return new Promise((resolve) => answers.set(id, resolve));
});
