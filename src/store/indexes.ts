import type { CallRef, TurnRef } from '../domain/refs.ts';
import type { Connection } from './connection.ts';
import { escapeId, type Keys, unescapeId } from './keys.ts';
import type { Scripts } from './scripts.ts';

/** A member of one of a partition's sorted sets. */
export interface IndexEntry {
  index: string;
  member: string;
  score: number;
}

/** What a listing can be narrowed by. An undefined value means "any". */
export type Facets = Record<string, string | undefined>;

export interface ListingPage {
  /** The ids of each item, as they were listed. */
  items: string[][];
  cursor: string | undefined;
}

type Listing = 'inbox' | 'conversations';

const joinIds = (ids: string[]) => ids.map(escapeId).join('/');
const splitIds = (text: string) => text.split('/').map(unescapeId);
const sortable = (number: number) => number.toString(36).padStart(9, '0');

export const LISTING_CURSOR = /^[\da-z]{18}\/[!-~]+$/;

function prefixOf(facets: Facets): string {
  const given = Object.entries(facets).filter((facet): facet is [string, string] => facet[1] !== undefined);
  return given
    .map(([name, value]) => `${name}=${escapeId(value)}`)
    .sort()
    .join('&');
}

/** Every filter that an item with these facets matches. */
function everyFilter(facets: Facets): Facets[] {
  return Object.entries(facets).reduce<Facets[]>(
    (filters, [name, value]) =>
      value === undefined
        ? filters
        : [...filters, ...filters.map((filter) => ({ ...filter, [name]: value }))],
    [{}],
  );
}

/**
 * A listing is a sorted set ordered by its members alone. An item stands in it once under each filter that
 * matches it, so any page is one range, however long the listing is.
 */
function listed(index: Listing, filters: Facets[], order: [number, number], ids: string[]): IndexEntry[] {
  const position = `${order.map(sortable).join('')}/${joinIds(ids)}`;
  return filters.map((filter) => ({ index, member: `${prefixOf(filter)} ${position}`, score: 0 }));
}

const dueSet = (agent: string) => `due:${escapeId(agent)}`;

/** How each index names what it holds. */
export const indexEntries = {
  /** A turn that has, or is owed, a run. */
  due: (agent: string, turn: TurnRef, at: number): IndexEntry[] => [
    { index: dueSet(agent), member: joinIds([turn.conversationId, turn.turnId]), score: at },
  ],
  inbox: ({ conversationId, turnId, callId }: CallRef, facets: Facets, order: [number, number]) =>
    listed('inbox', [...everyFilter(facets), { conversationId }], order, [conversationId, turnId, callId]),
  conversation: (conversationId: string, createdAt: number) =>
    listed('conversations', [{}], [createdAt, 0], [conversationId]),
};

export class Indexes {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #scripts: Scripts;

  constructor(connection: Connection, keys: Keys, scripts: Scripts) {
    this.#connection = connection;
    this.#keys = keys;
    this.#scripts = scripts;
  }

  /** Oldest first, across partitions. */
  async page(listing: Listing, filter: Facets, limit: number, cursor = ''): Promise<ListingPage> {
    const prefix = prefixOf(filter);
    const { conversationId } = filter;
    const partitions =
      conversationId === undefined
        ? this.#keys.partitions
        : [this.#keys.conversation(conversationId).partition];
    // '!' is the character after the space that ends a prefix.
    const [from, to] = [`(${prefix} ${cursor}`, `(${prefix}!`];
    const ranges = await this.#connection.request((redis) =>
      Promise.all(
        partitions.map((partition) =>
          redis.zrangebylex(this.#keys.inPartition(partition, listing), from, to, 'LIMIT', 0, limit + 1),
        ),
      ),
    );
    const members = ranges.flat().sort();
    const positions = members.slice(0, limit).map((member) => member.slice(prefix.length + 1));
    return {
      items: positions.map((position) => splitIds(position).slice(1)),
      cursor: members.length > limit ? positions.at(-1) : undefined,
    };
  }

  /** Takes up to `limit` turns a partition that were due by `until`. */
  async claimOverdue(agent: string, until: number, limit: number): Promise<TurnRef[]> {
    const claimed = await Promise.all(
      this.#keys.partitions.map((partition) => {
        const keys = [this.#keys.inPartition(partition, dueSet(agent))];
        return this.#scripts.run<string[]>('claimOverdue', { partition, keys, args: [until, limit] });
      }),
    );
    return claimed.flat().map((member) => {
      const [conversationId = '', turnId = ''] = splitIds(member);
      return { conversationId, turnId };
    });
  }

  async isDue(agent: string, turn: TurnRef): Promise<boolean> {
    const [{ index, member }] = indexEntries.due(agent, turn, 0) as [IndexEntry];
    const key = this.#keys.inPartition(this.#keys.conversation(turn.conversationId).partition, index);
    return (await this.#connection.request((redis) => redis.zscore(key, member))) !== null;
  }
}
