import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { pathToStateValue, transition } from 'xstate';
import { toDirectedGraph } from 'xstate/graph';
import { storedEntrySchema } from '../src/domain/facts.ts';
import { callRecordSchema, callStatusOf, turnRecordSchema } from '../src/domain/records.ts';
import { callChart } from '../src/machines/call/machine.ts';
import { conversationChart } from '../src/machines/conversation.ts';
import { hasEnded } from '../src/machines/owed.ts';
import { turnChart } from '../src/machines/turn/machine.ts';
import { promptFor } from '../src/views/prompt.ts';
import { promptFlaws } from './support/model.js';
import { limits, World } from './support/world.js';

const charts = { conversation: conversationChart, turn: turnChart, call: callChart };

/** The states that a machine can be left in: its leaves, less those that it only passes through. */
function restingStates(graph) {
  if (graph.children.length > 0) return graph.children.flatMap(restingStates);
  return graph.stateNode.always ? [] : [graph.stateNode];
}

describe.for(Object.entries(charts))('in every state of the %s machine', ([, { machine }]) => {
  const graph = toDirectedGraph(machine.root);
  const errorCodes = readFileSync(new URL('../src/domain/errors.ts', import.meta.url), 'utf8');

  test.for(machine.events)('%s moves, refuses with a named code, or is a declared no-op', (event) => {
    for (const state of restingStates(graph)) {
      const candidates = [];
      for (let node = state; node; node = node.parent)
        candidates.push(...(node.transitions.get(event) ?? []));
      // XState takes the first whose guard holds, so only one without a guard makes the list complete.
      expect(
        candidates.some(({ guard }) => !guard),
        `${state.id} can drop ${event}`,
      ).toBe(true);
      for (const { target, actions } of candidates) {
        expect(Boolean(target) || actions.length > 0, `${state.id} does nothing on ${event}`).toBe(true);
        const refusal = actions.find(({ type }) => type === 'refuse');
        if (!refusal) continue;
        expect([target, actions.length]).toEqual([undefined, 1]);
        expect(errorCodes).toContain(
          `| '${refusal.params({ context: { votes: [], attempts: [] }, event: { type: event, limits } }).code}'`,
        );
      }
    }
  });
});

const WEIGHTS = {
  work: 30,
  finishAttempt: 10,
  decide: 8,
  submit: 3,
  resolve: 4,
  loseWorker: 3,
  passTime: 3,
  answer: 2,
  retry: 2,
};
const moveNames = Object.keys(new World().moves).flatMap((name) =>
  Array.from({ length: WEIGHTS[name] ?? 1 }, () => name),
);
// A move is a name and the number from which its choices are drawn. Unbiased, or most would be the first.
const moves = fc.array(fc.noBias(fc.tuple(fc.constantFrom(...moveNames), fc.nat())), {
  maxLength: 150,
  size: 'max',
});

function play(script, afterEach = () => {}) {
  const world = new World();
  for (const [name, choices] of [['submit', 0], ...script]) {
    let left = choices;
    world.moves[name]((list) => {
      const chosen = list[left % list.length];
      left = Math.floor(left / Math.max(list.length, 1));
      return chosen;
    });
    afterEach(world);
  }
  return world;
}

const seed = Number(process.env.SEED ?? 1);
const numRuns = Number(process.env.RUNS ?? 1500);

test(
  'under random commands and faults the promises hold, and every turn ends once the faults stop',
  { timeout: 0 },
  () => {
    const reached = new Set();

    function check(world) {
      for (const [turnId, turn] of world.state.turns) {
        reached.add(`turn.${turn.value}`);
        const isAboutToAsk = turnChart.has(turn, 'streaming') && turn.context.callIds.length === 0;
        if (isAboutToAsk) expect(promptFlaws(promptFor(world.transcript, turnId, limits))).toEqual([]);
      }
      for (const call of world.calls) reached.add(`call.${call.value}`);
    }

    fc.assert(
      fc.property(moves, (script) => {
        const world = play(script, check);
        world.heal();
        world.audit.finish();
        expect(world.audit.problems).toEqual([]);
        expect([...world.state.turns.values()].filter((turn) => !hasEnded(turn))).toEqual([]);
        for (const turn of world.state.turns.values()) turnRecordSchema.parse(turn);

        for (const call of world.calls) {
          const { callId, turnId, delivery, resolution } = callRecordSchema.parse(call).context;
          const effects = world.effects.filter((id) => id === callId).length;
          const status = callStatusOf(call);
          expect(world.transcript.turn(turnId).calls.get(callId).status).toBe(status);
          if (world.neverToRun.has(callId))
            expect(world.attempts.filter((each) => each.callId === callId)).toEqual([]);
          if (delivery?.effect === 'once' && !world.retried.has(callId))
            expect(effects).toBeLessThanOrEqual(1);
          const mayDeny = effects === 0 || delivery.effect === 'read' || resolution?.outcome === 'failed';
          if (!mayDeny) expect(['succeeded', 'unknown', 'conflict']).toContain(status);
        }
        expect(JSON.stringify(world.transcript.history().map((turn) => turn.messages()))).not.toContain(
          'zombie',
        );
      }),
      { seed, numRuns },
    );

    const states = [turnChart, callChart].flatMap(({ machine }) =>
      restingStates(toDirectedGraph(machine.root)),
    );
    const unreached = states
      .map((state) => `${state.machine.id}.${state.path.join('.')}`)
      .filter((name) => !reached.has(name));
    // A call is made and proposed within one command.
    expect(unreached).toEqual(['call.proposed.arriving']);
  },
);

test("a chart's shortcut gives what XState's own transition gives, and facts that can be read back", () => {
  const sends = Object.values(charts).map((chart) => [chart, vi.spyOn(chart, 'send')]);
  for (const script of fc.sample(moves, { seed, numRuns: 60 })) play(script);

  for (const [{ machine }, { mock }] of sends) {
    expect(mock.calls.length).toBeGreaterThan(100);
    for (const [at, [{ value, context }, event]] of mock.calls.entries()) {
      const stateAt = (path) => pathToStateValue(path.split('.'));
      const [next, actions] = transition(
        machine,
        machine.resolveState({ value: stateAt(value), context }),
        event,
      );
      const ours = mock.results[at].value;
      const effects = actions
        .filter(({ type }) => !type.startsWith('xstate.'))
        .map(({ type, params }) => ({ type, params }));
      expect({ ...ours, value: stateAt(ours.value) }).toEqual({
        value: next.value,
        context: next.context,
        effects,
      });
      const facts = effects.flatMap(({ type, params }) => (type === 'record' ? params : []));
      expect(storedEntrySchema.parse({ at: 0, turnId: '', facts }).facts).toEqual(facts);
    }
  }
  vi.restoreAllMocks();
});
