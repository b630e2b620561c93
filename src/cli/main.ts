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

// A reader that has gone, such as `head` or a closed terminal, must not end a worker in the middle of a call.
let outputError: unknown;
process.stderr.on('error', () => {});
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  outputError = error;
  if (error.code !== 'EPIPE') process.exitCode = report(error);
});

try {
  await program.parseAsync();
} catch (error) {
  if (error !== outputError) process.exitCode = report(error);
}

// The user's module may hold connections open, so end the process, once all that was written is out.
// An error of the last write is emitted after its callback.
process.stdout.write('', () => process.stderr.write('', () => setImmediate(() => process.exit())));
