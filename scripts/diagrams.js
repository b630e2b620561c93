// Draws the state diagrams of docs/architecture.md from the machines. With --check, fails if they are stale.
import { readFileSync, writeFileSync } from 'node:fs';
import { callStatuses, statusIn, turnStatuses } from '../dist/domain/status.js';
import { callChart } from '../dist/machines/call/machine.js';
import { conversationChart } from '../dist/machines/conversation.js';
import { turnChart } from '../dist/machines/turn/machine.js';

const leavesOf = (node) => (node.initial.target[0] ? Object.values(node.states).flatMap(leavesOf) : [node]);

/** Where a transition to `node` can come to rest. */
function restingFrom(node) {
  if (node.initial.target[0]) return restingFrom(node.initial.target[0]);
  return node.always ? node.always.flatMap(({ target }) => restingFrom(target[0])) : [node];
}

/** The transitions that XState would try, innermost first, up to the first that has no guard. */
function candidates(state, event) {
  const all = [];
  for (let node = state; node; node = node.parent) all.push(...(node.transitions.get(event) ?? []));
  return all.slice(0, all.findIndex(({ guard }) => !guard) + 1);
}

function diagramOf({ machine }, statuses) {
  const nameOf = (node) => statusIn(statuses, node.path.join('.'))?.replace('-', '_') ?? '[*]';
  const [initial] = restingFrom(machine.root);
  const arrows = new Map(nameOf(initial) === '[*]' ? [] : [[`[*] --> ${nameOf(initial)}`, new Set()]]);
  for (const state of leavesOf(machine.root).filter(({ always }) => !always)) {
    for (const event of machine.events) {
      const targets = candidates(state, event).flatMap(({ target }) =>
        target ? restingFrom(target[0]) : [],
      );
      for (const to of targets.map(nameOf).filter((name) => name !== nameOf(state))) {
        const arrow = `${nameOf(state)} --> ${to}`;
        arrows.set(arrow, (arrows.get(arrow) ?? new Set()).add(event));
      }
    }
  }
  const lines = [...arrows].map(
    ([arrow, events]) => `  ${arrow}${events.size ? `: ${[...events].join(', ')}` : ''}`,
  );
  return [
    '```mermaid',
    'stateDiagram-v2',
    `  %% The ${machine.id} machine, drawn by npm run diagrams`,
    ...lines,
    '```',
  ].join('\n');
}

const diagrams = {
  conversation: diagramOf(conversationChart, conversationChart.states),
  turn: diagramOf(turnChart, turnStatuses),
  call: diagramOf(callChart, callStatuses),
};

const page = new URL('../docs/architecture.md', import.meta.url);
const before = readFileSync(page, 'utf8').replaceAll('\r\n', '\n');
const after = before.replaceAll(
  /```mermaid\nstateDiagram-v2\n {2}%% The (\w+) machine[^`]*```/g,
  (_, id) => diagrams[id],
);
if (!process.argv.includes('--check')) writeFileSync(page, after);
else if (after !== before) throw new Error('The state diagrams are stale. Run: npm run diagrams');
