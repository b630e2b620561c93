import {
  type AnyActorScope,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  createActor,
  createMachine,
  pathToStateValue,
  type StateValue,
} from 'xstate';
import { KeeperError, quote } from '../domain/errors.ts';
import type { Effect } from './effects.ts';

/** A snapshot as it is stored. `value` is the state's path, such as 'active.generating.streaming'. */
export interface Stored<Context> {
  value: string;
  context: Context;
}

/** Runs a machine as a pure function over stored snapshots. */
export class Chart<Context, Event extends { type: string }, Tag extends string = never> {
  readonly machine: AnyStateMachine;
  readonly #resolved = new Map<string, AnyMachineSnapshot>();

  constructor(machine: AnyStateMachine) {
    this.machine = machine;
    for (const value of leafStates(machine.root)) {
      this.#resolved.set(
        value,
        machine.resolveState({ value: pathToStateValue(value.split('.')), context: {} }),
      );
    }
  }

  get states(): string[] {
    return [...this.#resolved.keys()];
  }

  has(stored: Stored<Context>, tag: Tag): boolean {
    return this.#resolve(stored.value).tags.has(tag);
  }

  send({ value, context }: Stored<Context>, event: Event): Stored<Context> & { effects: Effect[] } {
    const effects: Effect[] = (collected = []);
    // XState copies a snapshot before it changes one, so each state's can be lent any context.
    const before = this.#resolve(value);
    before.context = context;
    const after = this.machine.transition(before, event, scope) as AnyMachineSnapshot;
    // XState drops an event that nothing handles. Here each one moves, refuses or is a declared no-op.
    if (after === before && effects.length === 0) {
      throw new Error(`The ${this.machine.id} machine has no rule for ${event.type} in ${value}`);
    }
    return { value: pathOf(after.value as StateValue), context: after.context as Context, effects };
  }

  #resolve(value: string): AnyMachineSnapshot {
    const snapshot = this.#resolved.get(value);
    if (snapshot) return snapshot;
    throw new KeeperError(
      'corrupt_record',
      `A stored ${this.machine.id} is in the unknown state ${quote(value)}. Restore or repair its record.`,
    );
  }
}

let collected: Effect[] = [];

// XState's own `transition` spends most of its time building this. Reusing one is not public API, so the
// version is pinned, and a test holds `send` to the results of `transition`.
const idleActor = createActor(createMachine({}));
const scope: AnyActorScope = {
  self: idleActor,
  system: idleActor.system,
  id: '',
  sessionId: '',
  defer() {},
  emit() {},
  logger() {},
  stopChild() {},
  actionExecutor({ type, params }) {
    if (!type.startsWith('xstate.')) collected.push({ type, params } as Effect);
  },
};

function leafStates(node: AnyStateMachine['root']): string[] {
  const children = Object.values(node.states);
  return children.length === 0 ? [node.path.join('.')] : children.flatMap(leafStates);
}

function pathOf(value: StateValue): string {
  if (typeof value === 'string') return value;
  const [name, inner] = Object.entries(value)[0] as [string, StateValue];
  return `${name}.${pathOf(inner)}`;
}
