import { useState } from 'react';
import { counted } from './words.ts';

/**
 * A run of one character that has no glyph, looks like a plain space, or turns the text around.
 * Line breaks and the selector that colours an emoji can be seen already.
 */
const UNSEEN =
  /((?![\n\t ]|\r\n|(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])\1*/gu;
const FIRST_CHARS = 1000;

export const hidesSomething = (text: string) => text.search(UNSEEN) !== -1;

/** Someone else's text, with nothing hidden in it. */
export function Exact({ text }: { text: string }) {
  const [limit, setLimit] = useState(FIRST_CHARS);
  // Half of an emoji or of a line break would be marked as invisible.
  const shown = text.length > limit ? text.slice(0, limit).replace(/[\r\p{Cs}]$/u, '') : text;
  const pieces = [];
  let from = 0;
  for (const { 0: run, 1: char = '', index } of shown.matchAll(UNSEEN)) {
    const code = char.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0');
    pieces.push(
      shown.slice(from, index),
      <mark key={index} title="An invisible character">
        U+{code}
        {run !== char && ` ×${run.length / char.length}`}
      </mark>,
    );
    from = index + run.length;
  }
  return (
    <>
      <bdi className="exact">
        {pieces}
        {shown.slice(from)}
      </bdi>
      <More left={text.length - shown.length} noun="more character" onClick={() => setLimit(limit * 10)} />
    </>
  );
}

/** Says how much of a long value is not shown yet. */
export function More({ left, noun, onClick }: { left: number; noun: string; onClick: () => void }) {
  if (left <= 0) return null;
  return (
    <button type="button" className="more" onClick={onClick}>
      … {counted(left, noun)}
    </button>
  );
}
