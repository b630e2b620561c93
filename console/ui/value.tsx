import { useState } from 'react';
import type { Json } from '../../src/index.ts';
import { Exact, More } from './exact.tsx';
import { inWords } from './words.ts';

const FIRST_ENTRIES = 20;
/** Each level is indented, and a phone has room for only so many. */
const DEEPEST = 6;

export const isObject = (value: Json | undefined): value is Record<string, Json> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** JSON for someone who does not read JSON. */
export function Value({ value, depth = 0 }: { value: Json | undefined; depth?: number }) {
  if (value === undefined) return <i>not set</i>;
  if (value === null) return <i>none</i>;
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  if (typeof value === 'number') return String(value);
  if (typeof value === 'string') return <Words text={value} />;
  return depth < DEEPEST ? (
    <Entries value={value} depth={depth + 1} />
  ) : (
    <Exact text={JSON.stringify(value)} />
  );
}

/** Quotation marks show up a space at either end. */
function Words({ text }: { text: string }) {
  if (text === '') return <i>empty</i>;
  return text === text.trim() ? (
    <Exact text={text} />
  ) : (
    <q>
      <Exact text={text} />
    </q>
  );
}

function Entries({ value, depth }: { value: Json[] | Record<string, Json>; depth: number }) {
  const [limit, setLimit] = useState(FIRST_ENTRIES);
  const all = Object.entries(value);
  const shown = all.slice(0, limit);
  if (all.length === 0) return <i>nothing</i>;
  // `replyTo` and `reply_to` are two fields, and must not read as one.
  const readAlike = new Set(shown.map(([name]) => inWords(name))).size < shown.length;
  return (
    <>
      {Array.isArray(value) ? (
        <ol className="items">
          {shown.map(([at, item]) => (
            <li key={at}>
              <Value value={item} depth={depth} />
            </li>
          ))}
        </ol>
      ) : (
        <dl className="fields">
          {shown.map(([name, field]) => (
            <div key={name}>
              <dt title={name}>
                <Exact text={readAlike ? name : inWords(name)} />
              </dt>
              <dd>
                <Value value={field} depth={depth} />
              </dd>
            </div>
          ))}
        </dl>
      )}
      <More left={all.length - limit} noun="more item" onClick={() => setLimit(limit * 10)} />
    </>
  );
}
