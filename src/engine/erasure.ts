import { conversationNotFound, hasCode, KeeperError, quote } from '../domain/errors.ts';
import { noticeTypes } from '../domain/notices.ts';
import type { Person } from '../domain/refs.ts';
import type { Count } from '../store/counts.ts';
import { callStatusOf, type ConversationState } from '../domain/records.ts';
import { isInDoubt } from '../domain/status.ts';
import type { IndexChange } from '../store/indexes.ts';
import type { Listing } from '../store/listings.ts';
import { failuresOf } from '../store/notices.ts';
import { schedule } from '../store/schedules.ts';
import type { Store } from '../store/store.ts';
import { encodeWakeup, inboxWakeups, topic } from '../store/wakeups.ts';
import type { Services } from './actor.ts';
import { runsOwedBy } from './change.ts';
import { backlogCounts } from './counting.ts';
import { diffOf, unborn } from '../domain/diff.ts';
import { indexChanges } from './indexing.ts';
import { noticesOf } from './noticing.ts';

/** Why a conversation may not be deleted unforced, if it may not. `state` has all its records. */
export function whyKept({ conversation, calls }: ConversationState): string | undefined {
  const [live] = conversation?.context.turnIds ?? [];
  if (live !== undefined) return `Turn ${quote(live)} has not ended. Cancel it`;
  const doubted = [...calls.values()].find((call) => call && isInDoubt(callStatusOf(call)));
  return doubted && `Call ${doubted.context.callId} is in doubt. Resolve it`;
}

/** Every notice that it may still be owed, by subscription. */
export async function noticesFor(store: Store, state: ConversationState): Promise<Map<string, string[]>> {
  const settings = await store.settings.reload(store.keys.conversation(state.conversationId).partition);
  if (settings.subscriptions.size === 0) return new Map();
  // Of any type, since a subscription's types can have changed.
  const subscriptions = new Map([...settings.subscriptions.keys()].map((name) => [name, [...noticeTypes]]));
  return noticesOf(state, await store.journal.readSpans(state, [[0, state.version]]), { subscriptions });
}

/** Deletes a conversation, if it is still as in `state`. Removing is the reverse of having written it all. */
export function erase(
  store: Store,
  state: ConversationState,
  notices: Map<string, string[]>,
): Promise<boolean> {
  const { conversationId } = state;
  const written = diffOf(unborn(state), state);
  const indexes = indexChanges(written).map(({ index, member }) => removal(index, member));
  for (const [name, members] of notices) {
    for (const member of members)
      indexes.push(removal(schedule.notices(name), member), removal(failuresOf(name), member));
  }
  const counts = backlogCounts(written).map(([what, of, amount]): Count => [what, of, -amount]);
  const hadInbox = indexes.some(({ index }) => index === 'inbox');
  const wakeups = farewell(conversationId, hadInbox, state.conversation?.context.tenant);
  return store.erase({ conversationId, state, indexes, counts, wakeups });
}

export async function deleteConversation(
  { store, jobs }: Services,
  conversationId: string,
  { by, force }: { by?: Person; force?: boolean },
): Promise<void> {
  for (;;) {
    try {
      const state = await store.records.readAll(conversationId);
      if (!state.conversation) return;
      if (by?.tenant !== undefined && by.tenant !== state.conversation.context.tenant)
        throw conversationNotFound(conversationId);
      const reason = force ? undefined : whyKept(state);
      if (reason)
        throw new KeeperError('busy', `${reason} before deleting this conversation, or pass force.`);
      const notices = await noticesFor(store, state).catch((error: unknown) => {
        // Their subscribers drop them, on finding the conversation gone.
        if (hasCode(error, 'corrupt_record') || hasCode(error, 'not_found'))
          return new Map<string, string[]>();
        throw error;
      });
      if (await erase(store, state, notices))
        return await jobs.withdraw(runsOwedBy(diffOf(unborn(state), state)));
    } catch (error) {
      // Whose it is cannot be told, so it is not a tenant's to delete.
      if (!hasCode(error, 'corrupt_record') || !force || by?.tenant !== undefined) throw error;
      return eraseUnreadable(store, conversationId);
    }
  }
}

async function eraseUnreadable(store: Store, conversationId: string): Promise<void> {
  const indexes: IndexChange[] = [];
  for (const listing of ['conversations', 'turns', 'inbox'] satisfies Listing[]) {
    for (const member of await store.listings.scanFor(listing, conversationId))
      indexes.push(removal(listing, member));
  }
  await store.erase({ conversationId, indexes, counts: [], wakeups: farewell(conversationId, true) });
  await store.corrupt.forget([conversationId]);
}

const removal = (index: string, member: string): IndexChange => ({ index, member, score: undefined });

function farewell(conversationId: string, hadInbox: boolean, tenant?: string): string[] {
  const own = topic.conversation(conversationId);
  return [encodeWakeup('rest', own), encodeWakeup('nudge', own), ...(hadInbox ? inboxWakeups(tenant) : [])];
}
