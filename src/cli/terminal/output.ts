import type { Page } from '../../index.ts';
import { program } from '../program.ts';
import { safeJson } from './text.ts';

/** A command's result: as it is with --json, else in words. */
export function print<Result>(result: Result, inWords: (result: Result) => string): void {
  // Not console.log, which hides a full disk.
  process.stdout.write(`${program.opts().json ? safeJson(result) : inWords(result)}\n`);
}

/** A person is there to be asked. */
export const isInteractive = () => process.stdin.isTTY && process.stdout.isTTY && !program.opts().json;

/** Runs long work, and keeps its latest word on stderr: in place on a terminal, else as a line now and then. */
export async function withProgress<Result>(
  work: (tell: (progress: string) => void) => Promise<Result>,
): Promise<Result> {
  const { stderr } = process;
  const erase = stderr.isTTY ? '\r\x1b[K' : '';
  let latest = 'Starting';
  const timer = setInterval(
    () => stderr.write(erase ? `${erase}${latest}…` : `${latest}…\n`),
    erase ? 200 : 2000,
  );
  try {
    return await work((progress) => (latest = progress));
  } finally {
    clearInterval(timer);
    stderr.write(erase);
  }
}

export function printPage<Item>(page: Page<Item>, asTable: (items: Item[]) => string, ifEmpty: string): void {
  const more = page.cursor ? '\nThere may be more. Raise --limit, or add a filter.' : '';
  print(page, ({ items }) => (items.length > 0 ? asTable(items) + more : ifEmpty));
}
