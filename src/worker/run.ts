import type { Command } from '../domain/commands.ts';
import { hasCode, KeeperError } from '../domain/errors.ts';
import type { Entry } from '../domain/facts.ts';
import { copyJson } from '../domain/json.ts';
import { loggable } from '../domain/log.ts';
import type { ConversationState, Spans, TurnRecord } from '../domain/records.ts';
import type { RunRef } from '../domain/refs.ts';
import { traced } from '../domain/trace.ts';
import type { Actor, Applied } from '../engine/actor.ts';
import {
  type Engine,
  historyFromOf,
  isAbandoned,
  isHeldBy,
  isStopping,
  owedTasks,
  type Task,
} from '../engine/engine.ts';
import type { Started } from '../queues/consumer.ts';
import { damagedEntryOf } from '../store/journal.ts';
import { topic } from '../store/wakeups.ts';
import { lastOf, recentTranscript } from '../views/recent.ts';
import type { Transcript } from '../views/transcript.ts';
import { runModelStep } from './model-step.ts';
import type { Pace } from './pace.ts';
import type { Scope } from './scope.ts';
import type { ServedAgent } from './served-agent.ts';
import { dispatchCall, lookUpCall } from './tool-call.ts';
import type { Toolbox } from './toolbox.ts';
import { askAgent } from './user-code.ts';

export interface RunSettings {
  engine: Engine;
  agent: ServedAgent;
  pace: Pace;
  /** Whether a receipt should go on waiting for a Redis that is failing. */
  holdsReceipts(this: void): boolean;
}

/** Takes a turn and does what it is owed, until it parks, ends or is lost. It decides nothing itself. */
export class Run implements Started {
  readonly done: Promise<void>;
  readonly #ref: RunRef;
  readonly #settings: RunSettings;
  #transcript: Transcript | undefined;
  readonly #tasks = new Map<string, Promise<unknown>>();
  /** What each task wants done, once its condition holds. */
  readonly #triggers = new Map<() => void, () => boolean>();
  #state: ConversationState | undefined;
  #incarnation = '';
  #isStopping = false;
  #failure: { error: unknown } | undefined;
  #wake = () => {};

  constructor(ref: RunRef, jobId: string, settings: RunSettings) {
    this.#ref = ref;
    this.#settings = settings;
    this.done = settings.engine
      .withActor(ref.conversationId, (actor) => this.#attend(actor, jobId))
      .catch((error: unknown) => this.#giveUp(jobId, error));
  }

  /** Starts nothing more, lets the calls in flight store their receipts, and leaves the rest to another run. */
  handOver(): void {
    this.#isStopping = true;
    this.#wake();
  }

  /** Keeps the run told of what others do to its turn, in this process and in any other. */
  async #attend(actor: Actor, jobId: string): Promise<void> {
    const { wakeups, connection } = this.#settings.engine.services.store;
    const observe = (state: ConversationState, entries: Entry[]) => this.#observe(actor, state, entries);
    const unlisten = await wakeups.listen(topic.conversation(this.#ref.conversationId), (wakeup) => {
      if (connection.isClosed) this.handOver();
      else if (wakeup === 'nudge' || wakeup === 'gap') this.#reload(actor);
    });
    actor.observers.add(observe);
    try {
      await this.#live(actor, jobId);
    } finally {
      actor.observers.delete(observe);
      unlisten();
    }
  }

  async #live(actor: Actor, jobId: string): Promise<void> {
    const { turnId, runId } = this.#ref;
    const { maxSteps } = this.#settings.agent;
    // The turn is taken before its journal is read, so that a death while reading counts against it.
    const take = await this.#apply(actor, { type: 'take', turnId, runId, jobId, maxSteps });
    if (!tookRun(take, this.#ref)) return;
    this.#incarnation = take.state.incarnation;
    const floor = historyFromOf(take.state, take.state.turns.get(turnId) as TurnRecord);
    await this.#work(this.#scope(actor, await this.#readTranscript(take, floor), floor));
    if (this.#failure) throw this.#failure.error;
    if (this.#heldTurn())
      await this.#apply(actor, { type: 'report', turnId, runId, event: { type: 'handOver' } });
  }

  async #work(scope: Scope): Promise<void> {
    for (;;) {
      const turn = this.#heldTurn();
      if (!turn || isStopping(turn)) this.#isStopping = true;
      for (const [act, holds] of this.#triggers) if (holds() && this.#triggers.delete(act)) act();
      if (this.#isStopping && this.#tasks.size === 0) return;
      const nextAt = turn && !this.#isStopping ? this.#startDueTasks(scope, turn) : Infinity;
      await this.#somethingHappens(nextAt - scope.services.store.clock.now());
    }
  }

  /** Gives the time of the first task that is not due yet. */
  #startDueTasks(scope: Scope, turn: TurnRecord): number {
    const { clock, settings } = scope.services.store;
    const now = clock.now();
    let nextAt = Infinity;
    for (const task of owedTasks(this.#state as ConversationState, turn)) {
      const name = task.kind === 'step' ? `step ${task.step}` : task.call.context.callId;
      if (this.#tasks.has(name)) continue;
      if (task.kind === 'dispatch' && settings.of(this.#ref.conversationId).paused.has(scope.agent.name)) {
        this.handOver();
        return now;
      }
      if (task.kind !== 'step' && task.notBefore > now) {
        nextAt = Math.min(nextAt, task.notBefore);
        continue;
      }
      const finished = this.#perform(scope, task).catch((error: unknown) => {
        this.#failure ??= { error };
        this.handOver();
      });
      this.#tasks.set(name, finished);
      void finished.then(() => {
        this.#tasks.delete(name);
        this.#wake();
      });
    }
    return nextAt;
  }

  /** Reads the turn, and as much of what came before as its model is shown. */
  async #readTranscript({ state, entries }: Applied, floor: number): Promise<Transcript> {
    const turn = state.turns.get(this.#ref.turnId) as TurnRecord;
    const before = turn.spans[0]?.[0] ?? 0;
    const own = await this.#read([[before, state.version - entries.length]]);
    const reach = { turns: this.#settings.agent.historyTurns, before, floor };
    return (this.#transcript = await recentTranscript(
      state.conversationId,
      this.#read,
      own.concat(entries),
      reach,
    ));
  }

  /** Reads what others have written. The run's own entries reach its transcript without a read. */
  async #catchUp(): Promise<void> {
    const missed: [number, number] = [this.#transcript?.length ?? 0, this.#state?.version ?? 0];
    if (missed[0] < missed[1]) this.#transcript?.extend(await this.#read([missed]));
  }

  readonly #read = (spans: Spans) =>
    this.#settings.engine.services.store.journal.recallSpans(
      { conversationId: this.#ref.conversationId, incarnation: this.#incarnation },
      spans,
    );

  async #perform(scope: Scope, task: Task): Promise<unknown> {
    await this.#catchUp();
    if (this.#isStopping || !this.#heldTurn()) return undefined;
    if (task.kind === 'step') return runModelStep(scope, task.step);
    return (task.kind === 'dispatch' ? dispatchCall : lookUpCall)(scope, task.call.context);
  }

  #somethingHappens(withinMs: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = withinMs === Infinity ? undefined : setTimeout(resolve, Math.min(withinMs, 60_000));
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #observe(actor: Actor, state: ConversationState, entries: Entry[]): void {
    if (state.incarnation === this.#incarnation) this.#transcript?.extend(entries);
    if (!state.turns.has(this.#ref.turnId)) {
      // The turn has left the working set, so it has ended. How, matters to the calls in flight.
      if (this.#heldTurn()) this.#reload(actor);
      return;
    }
    this.#state = state;
    this.#wake();
  }

  /** If it fails, so has the connection, and a 'gap' follows. */
  #reload(actor: Actor): void {
    actor.load({ turnIds: [this.#ref.turnId], callIds: [] }).catch(() => {});
  }

  get #turn(): TurnRecord | undefined {
    return this.#state?.turns.get(this.#ref.turnId);
  }

  #heldTurn(): TurnRecord | undefined {
    return this.#turn && isHeldBy(this.#turn, this.#ref.runId) ? this.#turn : undefined;
  }

  #isAbandoned(callId: string): boolean {
    if (this.#settings.engine.services.store.connection.isClosed) return true;
    // With no turn, the conversation was deleted.
    return !this.#turn || isAbandoned(this.#turn, this.#state?.calls.get(callId));
  }

  #when(holds: () => boolean, act: () => void): () => void {
    this.#triggers.set(act, holds);
    if (holds()) this.#wake();
    return () => this.#triggers.delete(act);
  }

  /** A store error spends no attempt: the command waits for Redis for as long as the run goes on. */
  #apply(actor: Actor, command: Command) {
    return actor.apply(command, () => !this.#isStopping);
  }

  #scope(actor: Actor, transcript: Transcript, floor: number): Scope {
    const { conversationId, turnId, runId } = this.#ref;
    const { engine, agent, pace, holdsReceipts } = this.#settings;
    const turn = transcript.turn(turnId);
    const parent = this.#turn?.context.trace ?? null;
    const { toolbox } = agent;
    let asked: Promise<Toolbox> | undefined;
    const scope: Scope = {
      services: engine.services,
      agent,
      pace,
      turn,
      incarnation: this.#incarnation,
      priority: this.#turn?.context.priority ?? 'normal',
      handOver: () => this.handOver(),
      history: () =>
        lastOf(transcript.history(turn.position), agent.historyTurns).filter(
          ({ position }) => position >= floor,
        ),
      toolbox() {
        if (typeof toolbox !== 'function') return Promise.resolve(toolbox);
        asked ??= askAgent(scope, 'tools', () => toolbox(copyJson(turn.context)));
        asked.catch(() => (asked = undefined));
        return asked;
      },
      traced: (name, attributes, work) => traced(name, { conversationId, turnId, parent, attributes }, work),
      report: (event) => {
        const command = { type: 'report', turnId, runId, event } as const;
        // An intention that may have landed is seen through, or a deploy would leave its call unknown.
        return 'callId' in event ? actor.apply(command, holdsReceipts) : this.#apply(actor, command);
      },
      storeReceipt: (receipt) =>
        engine.withActor(conversationId, (current) =>
          current.apply({ type: 'receipt', turnId, ...receipt }, holdsReceipts),
        ),
      isStopping: () => this.#isStopping,
      isCancelled: () => !!this.#turn && isStopping(this.#turn),
      onStop: (act) => this.#when(() => this.#isStopping, act),
      onAbandoned: (callId, act) => this.#when(() => this.#isAbandoned(callId), act),
    };
    return scope;
  }

  /** If the store cannot be told either, the reconciler comes back to the turn. */
  async #giveUp(jobId: string, error: unknown): Promise<void> {
    const { conversationId, turnId, runId } = this.#ref;
    const { engine } = this.#settings;
    const { store, logger } = engine.services;
    if (hasCode(error, 'not_found') || store.connection.isClosed) return;
    logger.error({ conversationId, turnId, error: loggable(error) }, 'A run stopped');
    store.corrupt.note(conversationId, error);
    const damaged = damagedEntryOf(error);
    if (damaged !== undefined) await store.records.markDamaged(conversationId, damaged).catch(() => {});
    else if (!(error instanceof KeeperError))
      await engine.apply(conversationId, { type: 'lose', turnId, runId, jobId }).catch(() => {});
  }
}

function tookRun({ state, entries }: Applied, { turnId, runId }: RunRef): boolean {
  const turn = state.turns.get(turnId);
  return entries.length > 0 && turn !== undefined && isHeldBy(turn, runId);
}
