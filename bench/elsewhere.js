// A worker in a process of its own. Run as a program, this file is that process.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { connectionTo } from '../chaos/topologies.js';
import { createKeeper } from '../dist/index.js';
import { quiet } from './stage.js';

/**
 * Runs `role(keeper, settings)`, which `module` has to export, in a new process. `ask(name)` calls one of the
 * functions that it returns, or `cpuMs` or `heapMb`.
 */
export async function elsewhere(
  module,
  role,
  { address, durability, flags = process.execArgv, ...settings },
) {
  const argument = JSON.stringify({ module, role: role.name, address, durability, settings });
  const child = fork(fileURLToPath(import.meta.url), [argument], {
    execArgv: [...flags, '--expose-gc'],
  });
  await once(child, 'message');
  return {
    child,
    ask: async (name) => child.send(name) && (await once(child, 'message'))[0],
    stop: () => child.kill('SIGKILL') && once(child, 'exit'),
  };
}

export function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function play({ module, role, address, durability, settings }) {
  const keeper = await createKeeper({ redis: connectionTo(address), durability, logger: quiet });
  const answers = {
    cpuMs,
    heapMb: () => (globalThis.gc(), process.memoryUsage().heapUsed / 1e6),
    ...(await (await import(module))[role](keeper, settings)),
  };
  process.on('message', (name) => process.send(answers[name]())).once('disconnect', () => process.exit());
  process.send('ready');
}

// Not awaited: the role's module imports this one.
if (process.argv[1] === fileURLToPath(import.meta.url)) void play(JSON.parse(process.argv[2]));
