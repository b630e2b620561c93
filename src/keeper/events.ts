import { conversationNotFound, ifFound } from '../domain/errors.ts';
import type { KeeperEvent } from '../domain/views.ts';
import { PAGE } from '../store/journal.ts';
import { type LiveBatch, liveStepOf } from '../store/live-text.ts';
import type { Store } from '../store/store.ts';
import { topic } from '../store/wakeups.ts';
import { foreignCursor, type Position } from '../views/cursor.ts';
import { Follower } from '../views/follower.ts';
import type { Alarm } from './alarm.ts';

interface Start {
  cursor: string;
  incarnation: string;
  position: Position;
}

/** For a reader who is slower than the model. Past this, the text is read from Redis instead. */
const BATCHES_HELD = 64;

/** A conversation's events. Facts are read from the journal; text comes by its channel, and is read only after a gap. */
export async function* eventsOf(
  store: Store,
  conversationId: string,
  start: Start | undefined,
  alarm: Alarm,
): AsyncGenerator<KeeperEvent> {
  let heard: LiveBatch[] = [];
  const mayLack = { facts: true, text: true };
  await alarm.listen(store, topic.conversation(conversationId), (wakeup) => {
    mayLack.text ||= wakeup === 'gap';
    return (mayLack.facts = true);
  });
  await alarm.keep(
    store.liveTexts.listen(conversationId, (batch) => {
      if (heard.push(batch) > BATCHES_HELD) [heard, mayLack.text] = [[], true];
      alarm.ring();
    }),
  );

  let follower: Follower | undefined;
  const openStep = () =>
    follower?.stepEntry !== undefined && liveStepOf(follower.incarnation, follower.stepEntry);

  /** Undefined once the conversation is deleted. */
  async function readFacts() {
    const head = await store.journal.head(conversationId);
    if (!follower && start) {
      if (!head) throw conversationNotFound(conversationId);
      if (head.incarnation !== start.incarnation || head.version < start.position.entry)
        throw foreignCursor(start.cursor);
    }
    if (follower && follower.incarnation !== head?.incarnation) return undefined;
    if (!head) return { entries: [], hasMore: false };
    follower ??= new Follower(head.incarnation, start?.position ?? { entry: 0, fact: 0 });
    const to = Math.min(head.version, follower.nextEntry + PAGE);
    const of = { conversationId, incarnation: head.incarnation };
    const entries = await ifFound(store.journal.readSpans(of, [[follower.nextEntry, to]]));
    return entries && { entries, hasMore: to < head.version };
  }

  do {
    // Text first, so that any fact written before it is among those read.
    let batches = heard;
    heard = [];
    if (mayLack.text && openStep()) {
      mayLack.text = false;
      const stored = await alarm.read(() => store.liveTexts.read(conversationId));
      if (stored) [batches, mayLack.facts] = [stored, true];
      else mayLack.text = true;
    }
    while (mayLack.facts && !alarm.isStopped) {
      mayLack.facts = false;
      const read = await alarm.read(async () => ({ found: await readFacts() }));
      if (read && !read.found) return;
      for (const entry of read?.found?.entries ?? []) yield* (follower as Follower).entry(entry);
      mayLack.facts ||= read?.found?.hasMore ?? true;
    }

    const step = openStep();
    for (const batch of batches) if (follower && batch.step === step) yield* follower.text(batch.pieces);
    if (mayLack.text && step) alarm.ring();
  } while (await alarm.rings());
}
