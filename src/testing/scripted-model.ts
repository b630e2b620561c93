import type { Model, ModelPart, ModelRequest } from '../index.ts';

/** Text, a part, an Error to throw, a promise to wait for, a list of these, or a function that gives one. */
export type ScriptItem =
  | string
  | ModelPart
  | Error
  | Promise<unknown>
  | ScriptItem[]
  | ((request: ModelRequest) => ScriptItem)
  | undefined;

export interface ScriptedModel extends Model {
  /** Every request so far. */
  requests: ModelRequest[];
}

/**
 * A model that plays `steps[0]` as each turn's first step, `steps[1]` as its second, and past the end the last
 * again. It goes by the step's number, so a step that runs again after a crash says the same.
 */
export function scriptedModel(steps: ScriptItem[]): ScriptedModel {
  if (!Array.isArray(steps)) throw new TypeError("scriptedModel takes an array of steps, such as ['Hello'].");
  const requests: ModelRequest[] = [];
  function model(request: ModelRequest) {
    requests.push(request);
    return play(steps[request.step] ?? steps.at(-1), request);
  }
  return Object.assign(model, { requests });
}

async function* play(item: ScriptItem, request: ModelRequest): AsyncGenerator<ModelPart> {
  if (typeof item === 'function') yield* play(item(request), request);
  else if (Array.isArray(item)) for (const each of item) yield* play(each, request);
  else if (item instanceof Error) throw item;
  else if (item instanceof Promise) await item;
  else if (item !== undefined) yield typeof item === 'string' ? { type: 'text', text: item } : item;
}
