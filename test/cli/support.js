import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inject } from 'vitest';
import { test as base } from '../support/desk.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const bin = join(root, 'dist/cli/main.js');

/** Whoever runs the tests may have a Redis, keys or colours of their own set. */
export const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) =>
      !/^(REDIS_URL|PORT|LOG_LEVEL|FORCE_COLOR|(TURNKEEPER_(?!REDIS$)|ANTHROPIC_|OPENAI_).*)$/.test(name),
  ),
);

/** Node has no way to open a pseudo-terminal, so with these variables the pipes are made to look like one. */
export const AS_TERMINAL = {
  NODE_OPTIONS:
    '--import=data:text/javascript,Object.assign(process.stdin,{isTTY:true,setRawMode(){}});' +
    'Object.assign(process.stdout,{isTTY:true,columns:120,rows:40})',
  NO_COLOR: '1',
};

/** The code blocks of one language in a page. */
export function blocksOf(page, language) {
  const text = readFileSync(join(root, page), 'utf8').replaceAll('\r\n', '\n');
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, code]) => code);
}

/** A process. `ended` gives its `{ code, stdout, stderr }`, and `prints` waits for a pattern that is yet unseen. */
export function launch(command, args, { input, ...options }) {
  const child = spawn(command, args, options);
  const printed = { stdout: '', stderr: '' };
  const seen = { stdout: 0, stderr: 0 };
  for (const name of Object.keys(printed))
    child[name].setEncoding('utf8').on('data', (text) => (printed[name] += text));
  if (input !== undefined) child.stdin.end(input);
  const ended = once(child, 'close').then(([code, signal]) => ({ code: code ?? signal, ...printed }));

  async function prints(pattern, name = 'stdout') {
    for (let end; ; end = await Promise.race([once(child[name], 'data').then(() => {}), ended])) {
      const match = pattern.exec(printed[name].slice(seen[name]));
      if (match) {
        seen[name] += match.index + match[0].length;
        return match;
      }
      if (end) throw new Error(`It ended without printing ${pattern}:\n${end.stdout}${end.stderr}`);
    }
  }
  const stop = (signal = 'SIGTERM') => (child.kill(signal), ended);
  return { child, ended, prints, stop };
}

export const test = base.extend({
  /** A user's project, in which turnkeeper and its optional packages resolve. */
  async project({ cleanUp }, use) {
    const dir = mkdtempSync(join(tmpdir(), 'turnkeeper-cli-'));
    cleanUp(() => rmSync(dir, { recursive: true, force: true }));
    const modules = join(dir, 'node_modules');
    mkdirSync(modules);
    symlinkSync(root, join(modules, 'turnkeeper'));
    for (const name of ['zod', '@ai-sdk']) symlinkSync(join(root, 'node_modules', name), join(modules, name));
    await use({ dir, write: (name, text) => writeFileSync(join(dir, name), text) });
  },

  /** `cliOn(desk)` gives the CLI in the project's folder, pointed at that desk's namespace. */
  async cliOn({ project, cleanUp }, use) {
    await use(({ namespace } = {}, defaults = {}) => {
      function start(args, { env, ...options } = {}) {
        const ours = {
          REDIS_URL: inject('redisUrl'),
          TURNKEEPER_NAMESPACE: namespace,
          TURNKEEPER_USER: 'ana',
        };
        const running = launch(process.execPath, [bin, ...args], {
          cwd: project.dir,
          env: { ...cleanEnv, ...ours, ...defaults, ...env },
          ...options,
        });
        cleanUp(() => running.stop());
        return running;
      }
      const cli = (...args) => start(args).ended;
      async function json(...args) {
        const { code, stdout, stderr } = await cli(...args, '--json');
        return { exit: code, ...JSON.parse(stdout || stderr) };
      }
      return Object.assign(cli, { start, json });
    });
  },
});
