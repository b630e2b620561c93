// Times turnkeeper through its public API, with default options and fsync on. See docs/performance.md.
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { adapter } from './adapter.js';
import { approvalTurn, onCluster } from './approval-turn.js';
import { backlog } from './backlog.js';
import { cli } from './cli.js';
import { consoleInbox } from './console.js';
import { data, retention } from './data.js';
import { http } from './http.js';
import { lists } from './lists.js';
import { reactions } from './reactions.js';
import { sizes } from './sizes.js';
import { streams } from './streams.js';

const suites = {
  turn: approvalTurn,
  reactions,
  lists,
  sizes,
  streams,
  backlog,
  data,
  retention,
  cluster: onCluster,
  http,
  console: consoleInbox,
  adapter,
  cli,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'in-flight': { type: 'string', multiple: true, default: ['1', '64', '256'] },
    seconds: { type: 'string', default: '5' },
    warmup: { type: 'string', default: '5' },
    runs: { type: 'string', default: '3' },
    waiting: { type: 'string', multiple: true, default: ['10000', '100000'] },
    conversations: { type: 'string', multiple: true, default: ['10000', '100000'] },
    peer: { type: 'string' },
    json: { type: 'boolean', default: false },
  },
});
const positive = z.coerce.number().positive();
const { data: flags, error } = z
  .looseObject({
    suites: z.array(z.enum(Object.keys(suites))),
    'in-flight': z.array(positive.int()),
    seconds: positive,
    warmup: positive,
    runs: positive.int(),
    waiting: z.array(positive.int()),
    conversations: z.array(positive.int()),
  })
  .safeParse({ ...values, suites: positionals.length > 0 ? positionals : Object.keys(suites) });
if (error) {
  console.error(z.prettifyError(error));
  process.exit(2);
}

// Leaving through exit ends the Redis too.
process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
console.error(`With fsync on: Node ${process.version}, ${availableParallelism()} cores`);
for (const name of flags.suites) {
  const rounded = (_, value) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value);
  const lines = (await suites[name](flags)).map((row) => JSON.stringify(row, rounded));
  if (flags.json) console.log(lines.join('\n'));
  else console.table(lines.map((line) => JSON.parse(line)));
}
