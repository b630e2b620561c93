#!/usr/bin/env node
// Commands load the library only once they run, so that --help is instant. The order here is that of the help.
import './commands/trying.ts';
import './commands/serving.ts';
import './commands/turns.ts';
import './commands/calls.ts';
import './commands/operating.ts';
import './commands/data.ts';
import { report } from './failure.ts';
import { program } from './program.ts';

// A reader that has seen enough, such as `head`.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? process.exitCode : report(error)),
);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error, program.opts());
}

// The user's module may hold connections open, so end the process, once all that was written is out.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
