import type { Decision } from '../domain/commands.ts';
import { parse } from '../domain/options.ts';
import { storableOutput } from '../domain/output.ts';
import type { CallRef, Person, TurnRef } from '../domain/refs.ts';
import type { Call } from '../domain/views.ts';
import type { Core } from './core.ts';
import { projectCall } from './project.ts';
import type { CallDecision, DecisionOptions, ResolveOptions } from './types.ts';

export async function decideOne(core: Core, approved: boolean, call: CallRef, options: DecisionOptions) {
  const { schemas } = core;
  const { conversationId, turnId, ...shown } = parse(
    approved ? schemas.shownCall : schemas.callRef,
    call,
    'call',
  );
  const { by, reason } = parse(schemas.decision, options, 'options');
  const { calls, resumed } = await record(
    core,
    { conversationId, turnId },
    [{ ...shown, approved, reason }],
    by,
  );
  return { call: calls[0] as Call, resumed };
}

export async function decide(core: Core, turn: TurnRef, decisions: CallDecision[], options: unknown) {
  const { schemas } = core;
  const { by } = parse(schemas.decider, options, 'options');
  return record(
    core,
    parse(schemas.turnRef, turn, 'turn'),
    parse(schemas.decisions, decisions, 'decisions'),
    by,
  );
}

async function record({ engine, store }: Core, turn: TurnRef, decisions: Decision[], by: Person) {
  const { conversationId, turnId } = turn;
  const { state, entries } = await engine.apply(conversationId, { type: 'decide', turnId, by, decisions });
  return {
    calls: await Promise.all(decisions.map(({ callId }) => projectCall(store, state, callId, entries))),
    resumed: entries.some(({ facts }) => facts.some(({ type }) => type === 'turn.responded')),
  };
}

export async function resolve({ engine, store, schemas }: Core, call: CallRef, options: ResolveOptions) {
  const { conversationId, ...named } = parse(schemas.callInDoubt, call, 'call');
  const { output, ...resolution } = parse(schemas.resolution, options, 'options');
  const result = output === undefined ? undefined : storableOutput(output, engine.services.limits);
  const { state, entries } = await engine.apply(conversationId, {
    type: 'resolve',
    ...named,
    ...resolution,
    result,
  });
  return projectCall(store, state, named.callId, entries);
}
