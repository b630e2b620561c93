// Builds what is published: from nothing, so that no stale file ships, and with only the types that users can reach.
import { execSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';

rmSync('dist', { recursive: true, force: true });
// To stderr, since `npm pack` prints the tarball's name on stdout.
execSync('npm run --silent build', { stdio: ['ignore', 2, 2] });

const entries = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports).flatMap(
  ({ types }) => types ?? [],
);
const listed = execSync(`tsc --ignoreConfig --listFilesOnly --module nodenext ${entries.join(' ')}`, {
  encoding: 'utf8',
});
const reachable = new Set(listed.split(/\r?\n/).map((file) => resolve(file)));

for (const file of readdirSync('dist', { recursive: true }).map((name) => resolve('dist', name))) {
  if (file.endsWith('.d.ts') && !reachable.has(file)) rmSync(file);
}
