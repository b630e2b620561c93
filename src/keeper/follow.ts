import { hasCode, KeeperError, quote } from '../domain/errors.ts';
import { parse } from '../domain/options.ts';
import type { TurnRef } from '../domain/refs.ts';
import type { Turn } from '../domain/views.ts';
import { hasEnded, isAtRest } from '../engine/engine.ts';
import { PAGE } from '../store/journal.ts';
import type { Store } from '../store/store.ts';
import { topic } from '../store/wakeups.ts';
import { decodeCursor, foreignCursor } from '../views/cursor.ts';
import { Follower } from '../views/follower.ts';
import { Alarm } from './alarm.ts';
import type { Core } from './core.ts';
import { projectTurn, readTurn, turnIn } from './project.ts';
import type { WaitOptions, WatchOptions } from './types.ts';

// A wakeup is a hint. Whoever waits subscribes, then reads, and reads again each time it is woken.

export async function wait({ store, schemas }: Core, turn: TurnRef, options?: WaitOptions): Promise<Turn> {
  const ref = parse(schemas.turnRef, turn, 'turn');
  const { until, timeoutMs, signal } = parse(schemas.wait, options, 'options');
  const isDone = until === 'ended' ? hasEnded : isAtRest;
  const alarm = new Alarm({ signal, timeoutMs });
  try {
    await alarm.listen(
      store,
      topic.conversation(ref.conversationId),
      (wakeup) => wakeup === 'rest' || wakeup === 'gap',
    );
    do {
      const view = await alarm.read(async () => {
        const present = await readTurn(store, ref);
        const record = turnIn(present, ref.turnId);
        if (isDone(record)) return projectTurn(store, present, ref.turnId);
        // With no worker running, nothing announces that a deadline has passed.
        if (record.deadline !== undefined) alarm.ringIn(record.deadline - store.clock.now());
        return undefined;
      });
      if (view) return view;
    } while (await alarm.rings());
  } finally {
    alarm.stop();
  }
  signal?.throwIfAborted();
  throw new KeeperError(
    'timeout',
    `Turn ${quote(ref.turnId)} is still on its way after ${timeoutMs} ms, and goes on. ` +
      `getTurn(turn).waitingOn says what holds it up.`,
  );
}

export function watch({ store, schemas }: Core, conversationId: string, options?: WatchOptions) {
  parse(schemas.id, conversationId, 'conversationId');
  const { after = '0.0', signal } = parse(schemas.watch, options, 'options');
  const start = decodeCursor(after);
  const alarm = new Alarm({ signal });

  return untilStopped(store, alarm, async function* () {
    await alarm.listen(store, topic.conversation(conversationId), () => true);
    const length = await alarm.read(() => store.journal.length(conversationId));
    if (start.entry > (length ?? Infinity)) throw foreignCursor(after);
    yield* follow(store, conversationId, new Follower(start), alarm);
  });
}

export function watchInbox({ store, schemas }: Core, options?: unknown) {
  const { tenant, signal } = parse(schemas.watchInbox, options, 'options');
  const alarm = new Alarm({ signal });
  return untilStopped(store, alarm, async function* () {
    await alarm.listen(store, topic.inbox(tenant), () => true);
    do yield await alarm.read(() => Promise.resolve());
    while ((await alarm.rings()) && !store.connection.isClosed);
  });
}

/** Ends when the alarm is stopped, the keeper is closed, or the caller leaves. */
function untilStopped<Item>(store: Store, alarm: Alarm, items: () => AsyncIterable<Item>) {
  async function* guarded(): AsyncGenerator<Item, undefined> {
    try {
      for await (const item of items()) {
        if (alarm.isStopped) return;
        yield item;
      }
    } catch (error) {
      if (!(store.connection.isClosed && hasCode(error, 'unavailable'))) throw error;
    } finally {
      alarm.stop();
    }
  }

  // A generator's own `return` would wait for the next item, which may never come.
  const iterator = guarded();
  const finish = iterator.return.bind(iterator);
  iterator.return = (value) => {
    alarm.stop();
    return finish(value);
  };
  return iterator;
}

async function* follow(store: Store, conversationId: string, follower: Follower, alarm: Alarm) {
  let live = { stepEntry: follower.stepEntry, batchesRead: 0 };
  let isBehind: boolean;
  do {
    const { nextEntry, stepEntry } = follower;
    if (stepEntry !== live.stepEntry) live = { stepEntry, batchesRead: 0 };
    // Text first, so that any fact written before it is among those read.
    const [batches = [], entries = []] =
      (await alarm.read(() =>
        Promise.all([
          stepEntry === undefined ? [] : store.liveTexts.read(conversationId, stepEntry, live.batchesRead),
          store.journal.readOn(conversationId, nextEntry),
        ]),
      )) ?? [];
    for (const entry of entries) yield* follower.entry(entry);

    const isSameStep = follower.stepEntry === stepEntry;
    if (isSameStep && entries.length < PAGE) {
      yield* follower.text(batches.flat());
      live.batchesRead += batches.length;
    }
    isBehind = entries.length === PAGE || (!isSameStep && follower.stepEntry !== undefined);
  } while (isBehind || (await alarm.rings()));
}
