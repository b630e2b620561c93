import { scriptedModel } from '../../dist/testing/scripted-model.js';

export const call = (toolName, input = {}, more = {}) => ({ type: 'tool-call', toolName, input, ...more });

export function scripted(...steps) {
  const model = scriptedModel(steps);
  /** The latest tool results that it was shown. */
  const results = () => model.requests.at(-1).messages.findLast(({ role }) => role === 'tool').parts;
  return Object.assign(model, { results });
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
