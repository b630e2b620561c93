import type { Entry } from '../domain/facts.ts';
import type { Spans } from '../domain/records.ts';
import { Transcript } from './transcript.ts';

export interface Reach {
  /** How many ended turns are wanted, of those submitted before the entry `before`. */
  turns: number;
  before: number;
  /** Nothing before this entry is wanted. */
  floor: number;
}

const ENTRIES_PER_TURN = 12;

/**
 * Reads back from the journal's end in doubling strides, so the cost follows what is asked for.
 * `newest` are the entries from `before` on.
 */
export async function recentTranscript(
  conversationId: string,
  read: (spans: Spans) => Promise<Entry[]>,
  newest: Entry[],
  { turns, before, floor }: Reach,
): Promise<Transcript> {
  let entries = newest;
  let from = before;
  for (let stride = (turns + 1) * ENTRIES_PER_TURN; ; stride *= 2) {
    const to = from;
    from = Math.min(Math.max(floor, to - stride), to);
    if (from < to) entries = (await read([[from, to]])).concat(entries);
    const transcript = new Transcript(conversationId, entries, from);
    // With one turn more than is wanted, all that the wanted ones replaced is there too.
    if (from <= floor || transcript.history(before).length > turns) return transcript;
  }
}

export const lastOf = <Item>(items: Item[], count: number) => items.slice(Math.max(0, items.length - count));
