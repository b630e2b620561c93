/** About the time that it takes to see that something has moved, and to stop one's finger. */
const REACTION_MS = 600;

/** The second half of a double click was meant for whatever was there before. */
export const isSecondClick = ({ detail }: { detail: number }) => detail > 1;

export function ignoreClicksBriefly(card: Element): void {
  card.animate({ pointerEvents: ['none', 'none'] }, REACTION_MS);
}

/**
 * A ref for a list of cards, so that a click never lands on another card than it was aimed at:
 * no card shrinks, the page scrolls to keep the card under the pointer where it is when one above it grows,
 * and a card that moves on the screen all the same takes no click for a moment.
 */
export function holdSteady(list: HTMLElement | null): (() => void) | undefined {
  if (!list) return undefined;
  let tops = new WeakMap<Element, number>();
  const topOf = (card: Element) => card.getBoundingClientRect().top + scrollY;
  let width = list.clientWidth;

  const settle = () => {
    const all = [...list.querySelectorAll<HTMLElement>('.call')];
    if (width !== list.clientWidth) {
      for (const card of all) card.style.minHeight = '';
      tops = new WeakMap();
      width = list.clientWidth;
    }

    const places = all.map((card) => ({
      card,
      height: card.getBoundingClientRect().height,
      top: topOf(card),
      was: tops.get(card),
    }));
    // A finger cannot be seen coming, so without a pointer it is the card at the top edge.
    const anchor =
      places.find(({ card }) => card.matches(':hover')) ??
      places.findLast(({ was }) => was !== undefined && was < scrollY);
    const scrolledFrom = scrollY;
    if (anchor?.was !== undefined && anchor.top > anchor.was) scrollBy(0, anchor.top - anchor.was);
    const scrolled = scrollY - scrolledFrom;

    const lastOld = places.findLastIndex(({ was }) => was !== undefined);
    for (const [at, { card, height, top, was }] of places.entries()) {
      card.style.minHeight = `${height}px`;
      tops.set(card, top);
      // A new card above an old one stands where another was.
      const hasMoved = was === undefined ? at < lastOld : Math.abs(top - was - scrolled) > 1;
      if (hasMoved) ignoreClicksBriefly(card);
    }
  };

  // Both report before the browser paints.
  const resizes = new ResizeObserver(settle);
  const mutations = new MutationObserver(settle);
  resizes.observe(document.documentElement);
  mutations.observe(document.body, { childList: true, characterData: true, subtree: true });
  settle();
  return () => {
    resizes.disconnect();
    mutations.disconnect();
  };
}
