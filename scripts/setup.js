// Makes a fresh clone ready: installs the dependencies if they are missing or out of date, then builds.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const cwd = new URL('..', import.meta.url);
const changedAt = (path) => statSync(new URL(path, cwd), { throwIfNoEntry: false })?.mtimeMs ?? 0;
// Everything goes to stderr, so that stdout holds only what was asked for.
const run = (command) => execSync(command, { cwd, stdio: ['ignore', 2, 2] });

try {
  if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
    console.error('Installing dependencies…');
    run('npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error');
  }
  run('npm run --silent build');
} catch (error) {
  // The command has said what went wrong.
  process.exitCode = error.status ?? 1;
}
