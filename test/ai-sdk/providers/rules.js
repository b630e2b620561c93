import { hash } from 'node:crypto';

/** Fits one piece of content, so that a signature on the wrong part is refused. */
export const sign = (content) => hash('sha256', content, 'base64');

export const argumentsOf = ({ input }) => (typeof input === 'string' ? input : JSON.stringify(input));

export function* pairingFlaws(callIds, resultIds) {
  if (callIds.toSorted().join() !== resultIds.toSorted().join())
    yield `The calls [${callIds}] have the results [${resultIds}]`;
}

export function* repeatFlaws(ids) {
  if (new Set(ids).size < ids.length) yield `An id is used twice in [${ids}]`;
}

export function* nameFlaws(names) {
  for (const name of names) if (!/^[\w-]{1,64}$/.test(name)) yield `The tool name ${name} is ill-formed`;
}
