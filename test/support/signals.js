/** A promise that a test opens when it chooses. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

export const never = () => new Promise(() => {});

/** The journal replays, so a fact cannot be missed by asking late. */
export async function nextFact(keeper, { conversationId, turnId }, type, nth = 1) {
  let seen = 0;
  for await (const event of keeper.watch(conversationId)) {
    if (event.turnId === turnId && event.fact?.type === type && ++seen === nth) {
      return { conversationId, turnId, ...event.fact };
    }
  }
  throw new Error(`The watch ended before ${type}`);
}

/** Every event up to the first for which `isLast` holds: by default, the end of a turn. */
export async function eventsUntil(events, isLast = endsTurn) {
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (isLast(event)) break;
  }
  return seen;
}

export const endsTurn = ({ fact }) =>
  ['turn.committed', 'turn.failed', 'turn.cancelled'].includes(fact?.type);

/** What a chat window would show after these events. */
export function shownText(events) {
  const steps = [];
  for (const { type, step, text } of events) {
    if (type === 'reset') steps[step] = '';
    if (type === 'text') steps[step] = (steps[step] ?? '') + text;
  }
  return steps.join('');
}
