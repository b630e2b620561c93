import type { Connection } from './connection.ts';
import { escapeId, joinIds, type Keys, splitIds } from './keys.ts';

// A listing is a sorted set ordered by its members alone. An item stands in it once under each filter that
// matches it, so any page is one range, however long the listing is.

export type Listing = 'inbox' | 'turns' | 'conversations';

const FACETS = ['agent', 'conversationId', 'owner', 'phase', 'tenant', 'toolName'] as const;

/** What a listing is narrowed by. An undefined value means "any". */
export type Facets = Partial<Record<(typeof FACETS)[number], string>>;

export interface ListingPage {
  /** A position is the cursor to go on from. */
  items: { ids: string[]; position: string }[];
  hasMore: boolean;
}

export interface PageRequest {
  limit: number;
  cursor?: string;
  newestFirst?: boolean;
}

export const LISTING_CURSOR = /^[\da-z]{14}\/[!-~]+$/;

/** Where an item sorts: by its time, then by its place in its conversation's journal. */
export function positionOf(at: number, entry: number, ids: string[]): string {
  return `${at.toString(36).padStart(9, '0')}${entry.toString(36).padStart(5, '0')}/${joinIds(ids)}`;
}

export const memberOf = (filter: Facets, position: string) => `${prefixOf(filter)} ${position}`;

/** Every filter that an item with these facets matches. */
export function everyFilter(facets: Facets): Facets[] {
  const filters: Facets[] = [{}];
  for (const name of FACETS) {
    const value = facets[name];
    if (value !== undefined) filters.push(...filters.map((filter) => ({ [name]: value, ...filter })));
  }
  return filters;
}

function prefixOf(filter: Facets): string {
  let prefix = '';
  for (const name of FACETS) {
    const value = filter[name];
    if (value !== undefined) prefix += `&${name}=${escapeId(value)}`;
  }
  return prefix;
}

export class Listings {
  readonly #connection: Connection;
  readonly #keys: Keys;

  constructor(connection: Connection, keys: Keys) {
    this.#connection = connection;
    this.#keys = keys;
  }

  /** The items that match any of the filters, in order across partitions. */
  async page(listing: Listing, filters: Facets[], request: PageRequest): Promise<ListingPage> {
    const ranges = await Promise.all(filters.map((filter) => this.#positions(listing, filter, request)));
    const positions = [...new Set(ranges.flat())].sort();
    if (request.newestFirst) positions.reverse();
    return {
      items: positions
        .slice(0, request.limit)
        .map((position) => ({ ids: splitIds(position).slice(1), position })),
      hasMore: positions.length > request.limit,
    };
  }

  async #positions(
    listing: Listing,
    filter: Facets,
    { limit, cursor, newestFirst }: PageRequest,
  ): Promise<string[]> {
    const { conversationId } = filter;
    const partitions =
      conversationId === undefined
        ? this.#keys.partitions
        : [this.#keys.conversation(conversationId).partition];
    const prefix = prefixOf(filter);
    // '!' is the character after the space that ends a prefix.
    const [first, last] = [`(${prefix} `, `(${prefix}!`];
    const from = cursor === undefined ? undefined : first + cursor;
    const ranges = await this.#connection.request((redis) =>
      Promise.all(
        partitions.map((partition) => {
          const key = this.#keys.inPartition(partition, listing);
          return newestFirst
            ? redis.zrevrangebylex(key, from ?? last, first, 'LIMIT', 0, limit + 1)
            : redis.zrangebylex(key, from ?? first, last, 'LIMIT', 0, limit + 1);
        }),
      ),
    );
    return ranges.flat().map((member) => member.slice(prefix.length + 1));
  }
}
