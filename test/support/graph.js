import { toDirectedGraph } from 'xstate/graph';

/** The states that a machine can be left in: its leaves, less those that it only passes through. */
export function restingStates(machine) {
  const within = ({ children, stateNode }) =>
    children.length > 0 ? children.flatMap(within) : stateNode.always ? [] : [stateNode];
  return within(toDirectedGraph(machine.root));
}
