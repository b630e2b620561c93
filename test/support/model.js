export const call = (toolName, input = {}, more = {}) => ({ type: 'tool-call', toolName, input, ...more });

/**
 * A model that plays `steps[step]`, and then the last one over and over. A step is an item or a list of items:
 * text, a part, a promise to wait for, an Error to throw, or a function of the request that gives any of these.
 */
export function scripted(...steps) {
  const requests = [];
  async function* play(item, request) {
    if (typeof item === 'function') yield* play(item(request), request);
    else if (Array.isArray(item)) for (const each of item) yield* play(each, request);
    else if (item instanceof Error) throw item;
    else if (item instanceof Promise) await item;
    else if (item !== undefined) yield typeof item === 'string' ? { type: 'text', text: item } : item;
  }
  function model(request) {
    requests.push(request);
    return play(steps[request.step] ?? steps.at(-1), request);
  }
  /** The latest tool results that it was shown. */
  const results = () => requests.at(-1).messages.findLast(({ role }) => role === 'tool').parts;
  return Object.assign(model, { requests, results });
}

/** Plays each of these once, in order, and then stays with the last. */
export function inTurn(...items) {
  let played = 0;
  return () => items[Math.min(played++, items.length - 1)];
}

/** What providers refuse a prompt for. Every prompt of every test is held to it. */
export function promptFlaws(messages) {
  const flaws = [];
  const follows = { user: [undefined, 'assistant'], assistant: ['user', 'tool'], tool: ['assistant'] };
  const idsOf = (message, type) =>
    (message?.parts ?? []).filter((part) => part.type === type).map((part) => part.callId);
  const callIds = messages.flatMap((message) => idsOf(message, 'tool-call'));

  if (new Set(callIds).size !== callIds.length) flaws.push('a call id is used twice');
  if (messages.at(-1).role === 'assistant') flaws.push('it ends with the assistant');
  if (/(?<!\\)\\ud[89a-f]/.test(JSON.stringify(messages))) flaws.push('it holds half an emoji');
  for (const [at, { role, parts }] of messages.entries()) {
    const results = idsOf(messages[at + 1], 'tool-result');
    if (!follows[role].includes(messages[at - 1]?.role)) flaws.push(`${role} is out of order at ${at}`);
    if (parts.every(({ type }) => type === 'reasoning')) flaws.push(`message ${at} is empty`);
    if (idsOf(messages[at], 'tool-call').join() !== results.join())
      flaws.push(`message ${at} lacks its results`);
    for (const { type, text, input, toolName } of parts) {
      if (type === 'text' && !text.trim()) flaws.push(`message ${at} has an empty block`);
      if (type !== 'tool-call') continue;
      if (input?.constructor !== Object) flaws.push(`message ${at} has an input that is no object`);
      if (!/^[\w-]{1,64}$/.test(toolName)) flaws.push(`message ${at} has an ill-formed tool name`);
    }
  }
  return flaws;
}
