import { styleText } from 'node:util';

// Text from models, tools and users must not drive the terminal, nor hide anything from an approver.

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
/** Line breaks, tabs, and what emoji and some scripts are joined with. */
const PART_OF_PROSE = new Set(['\n', '\t', '\u200c', '\u200d', '\ufe0f']);

/** As JSON spells it, so that JSON keeps its value. */
const escape = (character: string) =>
  character.replaceAll(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** One line, with every control, invisible or direction-changing character spelled out. */
export const visible = (text: string) => text.replaceAll(UNSEEN, escape);

export const prose = (text: string) =>
  text.replaceAll(UNSEEN, (character) => (PART_OF_PROSE.has(character) ? character : escape(character)));

export const safeJsonText = (text: string) => text.split('\n').map(visible).join('\n');
export const safeJson = (value: unknown, indent?: number) =>
  safeJsonText(JSON.stringify(value, undefined, indent));

/** Plain when stdout is no terminal, or NO_COLOR is set. */
export const paint = (style: Parameters<typeof styleText>[0], text: string) =>
  styleText(style, text, { stream: process.stdout });

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

export function span(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)}m`;
  return seconds < 2 * 86_400 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

export const age = (isoTime: string) => span(Date.now() - Date.parse(isoTime));

export const cut = (text: string, length: number) =>
  text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;

/** An argument of a command that is printed to be pasted into a shell. */
export const shellWord = (text: string) =>
  /^[\w@%+:,./-]+$/.test(text) ? text : `'${visible(text).replaceAll("'", `'\\''`)}'`;
