import { useState } from 'react';
import type { Json } from '../../src/index.ts';
import { Exact, More } from './exact.tsx';
import { inWords } from './words.ts';

const FIRST_ENTRIES = 20;

export const isObject = (value: Json | undefined): value is Record<string, Json> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** JSON for someone who does not read JSON. */
export function Value({ value }: { value: Json | undefined }) {
  if (value === undefined) return <i>not set</i>;
  if (value === null) return <i>none</i>;
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  if (typeof value === 'number') return String(value);
  if (typeof value === 'string') return value ? <Exact text={value} /> : <i>empty</i>;
  return <Entries value={value} />;
}

function Entries({ value }: { value: Json[] | Record<string, Json> }) {
  const [limit, setLimit] = useState(FIRST_ENTRIES);
  const all = Object.entries(value);
  const shown = all.slice(0, limit);
  if (all.length === 0) return <i>nothing</i>;
  return (
    <>
      {Array.isArray(value) ? (
        <ol className="items">
          {shown.map(([at, item]) => (
            <li key={at}>
              <Value value={item} />
            </li>
          ))}
        </ol>
      ) : (
        <dl className="fields">
          {shown.map(([name, field]) => (
            <div key={name}>
              <dt title={name}>
                <Exact text={inWords(name)} />
              </dt>
              <dd>
                <Value value={field} />
              </dd>
            </div>
          ))}
        </dl>
      )}
      <More left={all.length - limit} noun="more item" onClick={() => setLimit(limit * 10)} />
    </>
  );
}
