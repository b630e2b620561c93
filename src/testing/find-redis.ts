import { execFile } from 'node:child_process';
import { copyFile, mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);

export interface RedisProgram {
  path: string;
  env: NodeJS.ProcessEnv;
}

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'turnkeeper');
const condaFolder = join(cache, 'redis-conda');
const debianFolder = join(cache, 'redis-debian');

const INSTALL: Partial<Record<NodeJS.Platform, string>> = {
  darwin: 'brew install redis',
  win32: 'wsl --install, and then in WSL: sudo apt-get install redis-server',
};

let found: Promise<RedisProgram> | undefined;

/** A Redis 7 or later: from PATH, else fetched once from conda-forge or Debian into the user's cache. */
export function findRedis(): Promise<RedisProgram> {
  return (found ??= search());
}

async function search(): Promise<RedisProgram> {
  const failures: string[] = [];
  let program = await firstUsable();
  for (const fetchRedis of [fetchFromConda, fetchFromDebian]) {
    if (program) break;
    if (failures.length === 0) console.error(`No Redis 7 or later on PATH. Fetching one into ${cache}…`);
    await fetchRedis().catch((error: Error) => failures.push(error.message.trim()));
    program = await firstUsable();
  }
  if (program) return program;
  const install =
    INSTALL[process.platform] ?? 'sudo apt-get install redis-server (or: sudo dnf install valkey)';
  throw new Error(
    `No Redis 7 or later was found, and none could be fetched. Install one:\n\n  ${install}\n\n${failures.join('\n')}`,
  );
}

async function firstUsable(): Promise<RedisProgram | undefined> {
  const { env } = process;
  const candidates = [
    { path: 'redis-server', env },
    { path: 'valkey-server', env },
    { path: join(condaFolder, 'bin', 'redis-server'), env },
    { path: join(debianFolder, 'redis-server'), env: { ...env, LD_LIBRARY_PATH: await debianLibraries() } },
  ];
  for (const candidate of candidates) {
    const { stdout } = await run(candidate.path, ['--version'], candidate).catch(() => ({ stdout: '' }));
    if (Number(/v=(\d+)/.exec(stdout)?.[1]) >= 7) return candidate;
  }
  return undefined;
}

async function fetchFromConda(): Promise<void> {
  await run('micromamba', [
    'create',
    '-qy',
    '-p',
    condaFolder,
    '--override-channels',
    '-c',
    'conda-forge',
    'redis-server',
  ]);
}

/** Needs no root: the package lists and the packages go to a folder of our own. */
async function fetchFromDebian(): Promise<void> {
  await mkdir(cache, { recursive: true });
  const cwd = await mkdtemp(join(cache, 'fetching-'));
  try {
    await mkdir(join(cwd, 'lists', 'partial'), { recursive: true });
    const apt = ['-q', '-o', `Dir::State::Lists=${join(cwd, 'lists')}`, '-o', `Dir::Cache=${cwd}`];
    await run('apt-get', [...apt, 'update'], { cwd });
    await run('apt-get', [...apt, 'download', 'redis-tools', 'liblzf1', 'libjemalloc2', 'libatomic1'], {
      cwd,
    });
    for (const file of await readdir(cwd))
      if (file.endsWith('.deb')) await run('dpkg', ['-x', file, 'root'], { cwd });
    // One binary is both programs, and goes by the name it is called by.
    await copyFile(join(cwd, 'root/usr/bin/redis-check-rdb'), join(cwd, 'root/redis-server'));
    await rename(join(cwd, 'root'), debianFolder);
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

async function debianLibraries(): Promise<string> {
  const lib = join(debianFolder, 'usr', 'lib');
  const architectures = await readdir(lib).catch(() => []);
  return architectures.map((name) => join(lib, name)).join(':');
}
