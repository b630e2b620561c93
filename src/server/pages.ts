import type { Page, PageOptions } from '../index.ts';
import { sharesTenant } from './access.ts';
import type { Caller } from './tokens.ts';

const LONGEST_STRIDE = 1000;

type Filter = PageOptions & { limit: number; tenant?: string };

/**
 * A full page of what the caller may see, within their tenant. A cursor names the item that it follows, so a
 * page is made to end on one that is shown.
 */
export async function visiblePage<Item extends { tenant?: string }, Wanted extends Filter>(
  caller: Caller,
  { tenant = caller.tenant, ...filter }: Wanted,
  list: (filter: Filter) => Promise<Page<Item>>,
  isVisible: (item: Item) => boolean | Promise<boolean>,
): Promise<Page<Item>> {
  const items: Item[] = [];
  if (!sharesTenant(caller, { tenant })) return { items };
  let { cursor, limit: stride } = filter;
  for (;;) {
    const page = await list({ ...filter, tenant, cursor, limit: stride });
    const verdicts = await Promise.all(
      page.items.map(async (item) => sharesTenant(caller, item) && isVisible(item)),
    );
    const shown = page.items.filter((_, at) => verdicts[at]);
    const filling = shown[filter.limit - items.length - 1];
    if (filling && filling !== page.items.at(-1)) {
      stride = page.items.indexOf(filling) + 1;
      continue;
    }
    items.push(...shown);
    if (filling || page.cursor === undefined) return { items, cursor: page.cursor };
    cursor = page.cursor;
    stride = Math.min(stride * 4, LONGEST_STRIDE);
  }
}
