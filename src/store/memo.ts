import type { Entry } from '../domain/facts.ts';
import type { ConversationState, Spans } from '../domain/records.ts';
import type { Head, StoredEntry } from './codec.ts';
import type { Connection } from './connection.ts';
import { topic } from './wakeups.ts';

/** A record beside its text. */
export interface StoredRecord {
  record: unknown;
  text: string;
  /** The position of the block that has it, if one does. */
  block: number | undefined;
}

const RECORD_CHARS = 500;
/** A longer journal is read afresh each time. */
const CHARS_PER_MEMO = 4 * 1024 * 1024;

/**
 * What this process has lately read or written of one incarnation of a conversation. Entries never change, so
 * those here are not read again. Records here spare their parsing, or are a guess that a commit checks.
 */
export class Memo {
  readonly incarnation: string;
  /** Its `records` are as of this version. */
  version = 0;
  records = new Map<string, StoredRecord>();
  /** What this process's latest commit left, and when it was sent, by performance.now. */
  written: { state: ConversationState; sentAt: number } | undefined;
  /** A commit of this process that is on its way. Its wakeup can come before its reply. */
  sending: Promise<unknown> | undefined;
  /** The latest version that a wakeup has told of. */
  heard = 0;
  /** One stretch of the journal, without a gap. */
  #entries: StoredEntry[] = [];
  #entryChars = 0;

  constructor(incarnation: string) {
    this.incarnation = incarnation;
  }

  get chars(): number {
    return this.#entryChars + (this.records.size + 1) * RECORD_CHARS;
  }

  get #from(): number {
    return this.#entries[0]?.entry.index ?? 0;
  }

  get #to(): number {
    return this.#from + this.#entries.length;
  }

  /** The parts of a span before and after what is here. */
  missing([from, to]: Spans[number]): Spans {
    if (to <= this.#from || from >= this.#to) return [[from, to]];
    const parts: Spans = [];
    if (from < this.#from) parts.push([from, this.#from]);
    if (to > this.#to) parts.push([this.#to, to]);
    return parts;
  }

  /** As much of a span as is here. */
  entries([from, to]: Spans[number]): Entry[] {
    const start = this.#from;
    return this.#entries.slice(Math.max(from - start, 0), Math.max(to - start, 0)).map(({ entry }) => entry);
  }

  /** Joins a stretch to what is here. If there is a gap between the two, the newer stays. */
  add(stretch: StoredEntry[]): void {
    const from = stretch[0]?.entry.index;
    if (from === undefined || from + stretch.length < this.#from) return;
    if (from > this.#to || this.#entries.length === 0) this.#forgetEntries();
    const earlier = this.#entries.length === 0 ? stretch : stretch.slice(0, Math.max(this.#from - from, 0));
    if (earlier.length > 0) this.#entries = earlier.concat(this.#entries);
    const later = stretch.slice(this.#to - from);
    for (const stored of later) this.#entries.push(stored);
    for (const { text } of earlier.concat(later)) this.#entryChars += text.length;
    if (this.#entryChars > CHARS_PER_MEMO) this.#forgetEntries();
  }

  /** The entries just before `version` that no block has yet, as far as they are here. */
  unsealed(version: number): StoredEntry[] {
    if (this.#to !== version) return [];
    return this.#entries.slice(this.#entries.findLastIndex(({ isSealed }) => isSealed) + 1);
  }

  #forgetEntries(): void {
    this.#entries = [];
    this.#entryChars = 0;
  }
}

/** For each of two generations. */
const GENERATION_CHARS = 4 * 1024 * 1024;

/** The memos of the conversations that were used last, by their wakeups' topic. */
export class Memos {
  readonly #connection: Connection;
  #epoch: number;
  #young = new Map<string, Memo>();
  #old = new Map<string, Memo>();
  #youngChars = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#epoch = connection.epoch;
  }

  peek(conversationId: string): Memo | undefined {
    if (this.#epoch !== this.#connection.epoch) {
      // The server may now be a replica or a backup, whose journals went another way.
      this.#epoch = this.#connection.epoch;
      this.#young.clear();
      this.#old.clear();
    }
    return this.#find(topic.conversation(conversationId));
  }

  /** Lets `change` read and add to a conversation's memo. */
  use<Result>(
    conversationId: string,
    { incarnation }: Pick<Head, 'incarnation'>,
    change: (memo: Memo) => Result,
  ): Result {
    const known = this.peek(conversationId);
    const memo = known?.incarnation === incarnation ? known : new Memo(incarnation);
    const isCounted = this.#young.get(topic.conversation(conversationId)) === memo;
    const counted = isCounted ? memo.chars : 0;
    const result = change(memo);
    if (!isCounted) this.#young.set(topic.conversation(conversationId), memo);
    this.#youngChars += memo.chars - counted;
    if (this.#youngChars > GENERATION_CHARS) {
      [this.#old, this.#young, this.#youngChars] = [this.#young, new Map(), 0];
    }
    return result;
  }

  /** The state that this process last wrote, unless a later one is known of. */
  written(conversationId: string): Memo['written'] {
    const memo = this.peek(conversationId);
    const version = memo?.written?.state.version;
    return memo && version === memo.version && version >= memo.heard ? memo.written : undefined;
  }

  hear(about: string, version: number): void {
    const memo = this.#find(about);
    if (memo && !(version <= memo.heard)) memo.heard = version;
  }

  #find(about: string): Memo | undefined {
    return this.#young.get(about) ?? this.#old.get(about);
  }

  forget(conversationId: string): void {
    this.#young.delete(topic.conversation(conversationId));
    this.#old.delete(topic.conversation(conversationId));
  }
}
