import { hasCode } from '../domain/errors.ts';
import type { Json } from '../domain/json.ts';
import { loggable } from '../domain/log.ts';
import { every, TIMED_OUT, within } from '../domain/time.ts';
import { schedule } from '../store/schedules.ts';
import type { Services } from './actor.ts';
import { erase, noticesFor, whyKept } from './erasure.ts';
import { exportOf } from './export.ts';

export interface Retention {
  /** A conversation that nothing was written to for this long is deleted. */
  idleMs: number;
  /** Gets the export first. If it throws, the conversation stays. It may get the same one more than once. */
  archive?(this: void, conversation: Json): Promise<void>;
}

export interface Pruning extends Retention {
  dryRun?: boolean;
  onProgress?(this: void, conversations: number): void;
  /** Asked after each few. */
  mayGoOn?(this: void): Promise<boolean>;
}

export interface Pruned {
  conversations: number;
  /** Those that would have gone, had they been readable and had `archive` taken them. */
  failed: number;
}

const AT_ONCE = 32;
const ARCHIVE_MS = 5 * 60_000;

/** Deletes the idle conversations, but none with a live turn, a call in doubt or a notice still to deliver. */
export async function prune(services: Services, pruning: Pruning): Promise<Pruned> {
  const { store, logger } = services;
  const idleSince = (await store.clock.freshNow()) - pruning.idleMs;
  const pruned = { conversations: 0, failed: 0 };

  async function pruneOrComplain(conversationId: string): Promise<void> {
    try {
      if (await pruneOne(services, conversationId, idleSince, pruning)) pruned.conversations++;
    } catch (error) {
      if (hasCode(error, 'not_found')) return;
      if (!(error instanceof ArchiveError) && !hasCode(error, 'corrupt_record')) throw error;
      if (!pruning.dryRun) store.corrupt.note(conversationId, error);
      pruned.failed++;
      const cause = error instanceof ArchiveError ? error.cause : error;
      logger.error(
        { conversationId, error: loggable(cause) },
        'An idle conversation was kept: it could not be read or archived',
      );
    }
  }

  // None can be idle for longer than it has existed.
  for await (const ids of store.listings.conversations({}, AT_ONCE, idleSince)) {
    await Promise.all(ids.map(pruneOrComplain));
    pruning.onProgress?.(pruned.conversations);
    if (pruning.mayGoOn && !(await pruning.mayGoOn())) break;
  }
  return pruned;
}

class ArchiveError extends Error {}

async function pruneOne(
  { store }: Services,
  conversationId: string,
  idleSince: number,
  { archive, dryRun }: Pruning,
) {
  const head = await store.journal.head(conversationId);
  if (!head || head.updatedAt > idleSince) return false;
  const state = await store.records.readAll(conversationId);
  if (!state.conversation || state.updatedAt > idleSince || whyKept(state)) return false;
  for (const [name, members] of await noticesFor(store, state)) {
    if (await store.schedules.hasAny(schedule.notices(name), conversationId, members)) return false;
  }
  if (dryRun) return true;
  if (archive) {
    const exported = await exportOf(store, state);
    try {
      if ((await within(ARCHIVE_MS, Promise.resolve(archive(exported)), { ref: false })) === TIMED_OUT)
        throw new Error('It timed out');
    } catch (cause) {
      throw new ArchiveError('', { cause });
    }
  }
  return erase(store, state, new Map());
}

const SWEEP_EVERY_MS = { least: 100, most: 60 * 60_000 };
const LEASE_MS = 10_000;

/** One worker of the namespace prunes at a time. */
export function keepPruning(
  services: Services,
  retention: Retention,
  workerId: string,
  stop: AbortSignal,
): void {
  const { shares } = services.store;
  const everyMs = Math.min(Math.max(retention.idleMs / 10, SWEEP_EVERY_MS.least), SWEEP_EVERY_MS.most);
  const isOurs = async () =>
    !stop.aborted && (await shares.lease('retention', workerId, Math.max(everyMs, LEASE_MS)));
  void every(everyMs, stop, async () => {
    if (await isOurs()) await prune(services, { ...retention, mayGoOn: isOurs });
  });
  stop.addEventListener('abort', () => void shares.lease('retention', workerId, 1).catch(() => {}));
}
