// One conversation in memory: the real machines, with simulated people, workers, clock and receiver.
import { ConversationCheck } from '../../src/audit/conversation-check.ts';
import { hashOf } from '../../src/domain/json.ts';
import { limitsSchema } from '../../src/domain/limits.ts';
import { storableOutput } from '../../src/domain/output.ts';
import { advance, elapse } from '../../src/machines/advance.ts';
import { hasEnded, isHeldBy, needsSomeone, owedRun, owedTasks } from '../../src/machines/owed.ts';
import { Transcript } from '../../src/views/transcript.ts';

export const limits = limitsSchema.parse({ mailboxTurns: 3 });

const PEOPLE = [{ id: 'ana', roles: ['lead'] }, { id: 'ben', roles: ['lead'] }, { id: 'cai' }];
const TOOLS = {
  read: { effect: 'read' },
  keyed: { effect: 'idempotent' },
  once: { effect: 'once' },
  gated: { effect: 'once', gated: true, rule: { allowAlways: true } },
  timed: { effect: 'idempotent', gated: true, rule: { expiresInMs: 3000, validForMs: 3000 } },
  strict: {
    effect: 'once',
    gated: true,
    rule: { quorum: 2, roles: ['lead'], excludeRequester: true, allowAlways: true },
  },
  question: { answer: { withinMs: 3000 } },
  errand: { answer: {}, gated: true },
  invalid: { problem: 'Not run.' },
};
const output = (value) => storableOutput(value, limits);

const evidenceOf = ({ attempts, receipts = 0 }) => ({ attempts: attempts.length, receipts });

export class World {
  now = 1e12;
  state = {
    conversationId: 'c',
    incarnation: 'i',
    version: 0,
    updatedAt: 0,
    turns: new Map(),
    calls: new Map(),
  };
  isJobLost = false;
  journal = [];
  audit = new ConversationCheck('c');
  transcript = new Transcript('c');
  /** Every run that was ever taken. Those that lost their turn go on talking. */
  runs = [];
  /** Attempts that were started. One stays here after its receipt, so that it can be repeated. */
  attempts = [];
  /** What the receiver did. */
  effects = [];
  /** Calls of which someone was promised that they would never run. */
  neverToRun = new Set();
  /** Calls that a person had sent again, knowing the risk. */
  retried = new Set();
  /** Each approval that was not refused. */
  approvals = [];

  /** Gives what came of it, or undefined for a refusal. */
  apply(command) {
    this.#keep(elapse(this.state, this.now));
    try {
      return this.#keep(advance(this.state, command, { now: this.now, limits }));
    } catch (error) {
      if (!error.code || error.code === 'corrupt_record') throw error;
      return undefined;
    }
  }

  #keep(next) {
    this.state = next.state;
    for (const entry of next.entries) this.audit.add(entry);
    this.journal.push(...next.entries);
    this.transcript.extend(next.entries);
    return next;
  }

  get turnIds() {
    return [...this.state.turns.keys()];
  }

  get calls() {
    return [...this.state.calls.values()];
  }

  get holder() {
    return this.runs.find(({ turnId, runId }) => isHeldBy(this.state.turns.get(turnId), runId));
  }

  /** Whether enough of the right people have said yes to this input, or an `always` that still stands. */
  #hasApproval({ callId, turnId, toolName }, inputHash) {
    const { gated, rule = {} } = TOOLS[toolName];
    const { requester } = this.state.turns.get(turnId).context;
    const isFor = (yes) =>
      (yes.always && yes.toolName === toolName) || (yes.callId === callId && yes.inputHash === inputHash);
    const counts = ({ id, roles }) => (!rule.roles || roles) && !(rule.excludeRequester && id === requester);
    const people = new Set(this.approvals.filter(isFor).map(({ by }) => by));
    return !gated || [...people].filter(counts).length >= (rule.quorum ?? 1);
  }

  /** What can happen. Each takes `pick`, which chooses from a list, and does nothing if it cannot apply. */
  moves = {
    submit: (pick) => {
      const replaces = pick([undefined, undefined, undefined, pick(this.turnIds)]);
      const whenBusy = pick(['queue', 'queue', 'reject', 'replace', 'interrupt']);
      const input = [{ type: 'text', text: 'Hi' }];
      this.apply({
        type: 'submit',
        turnId: `t${this.state.version}`,
        agent: 'a',
        input,
        contentHash: '',
        by: pick(PEOPLE),
        whenBusy,
        replaces,
      });
    },
    cancel: (pick) => {
      const turnId = this.#onTurn(pick, { type: 'cancel', force: pick([false, false, true]) });
      const unsent = this.calls.filter(
        ({ context }) => context.turnId === turnId && context.attempts.length === 0,
      );
      for (const { context } of unsent) this.neverToRun.add(context.callId);
    },
    retry: (pick) => this.#onTurn(pick, { type: 'retry' }),
    revokeGrant: (pick) => {
      const toolName = pick(['gated', 'strict']);
      this.apply({ type: 'revokeGrant', agent: 'a', toolName, by: PEOPLE[0] });
      for (const yes of this.approvals) yes.always &&= yes.toolName !== toolName;
    },
    decide: (pick) => {
      const input = pick([undefined, undefined, { n: pick([1, 2]) }]);
      const edit = input && { input, inputHash: hashOf(input) };
      const [approved, always, by] = [pick([true, true, false]), pick([false, false, true]), pick(PEOPLE)];
      let yes;
      const decided = this.#onCall(pick, ({ callId, toolName, inputHash }) => {
        yes = { callId, toolName, inputHash: edit?.inputHash ?? inputHash, always, by };
        return {
          type: 'decide',
          by,
          decisions: [{ callId, approved, ...(approved && { inputHash, edit, always }) }],
        };
      });
      if (decided && approved) this.approvals.push(yes);
    },
    revoke: (pick) => {
      const callId = this.#onCall(pick, () => ({ type: 'revoke' }));
      if (callId) this.neverToRun.add(callId);
    },
    answer: (pick) => this.#onCall(pick, () => ({ type: 'answer', result: output(pick([1, 2])) })),
    resolve: (pick) => {
      const outcome = pick(['succeeded', 'failed', 'retry', 'retry']);
      const callId = this.#onCall(pick, (call) => ({
        type: 'resolve',
        outcome,
        ...evidenceOf(call),
        ...pick([{}, { receipts: undefined }]),
      }));
      if (outcome === 'retry') this.retried.add(callId);
    },
    passTime: (pick) => {
      this.now += pick([1, 100, 1000, 4000, 86_400_000, -2000]);
      this.#keep(elapse(this.state, this.now));
    },
    loseWorker: (pick) => {
      const run = pick([this.holder, this.holder, pick(this.runs)]);
      if (run) this.apply({ type: 'lose', ...run });
    },
    // The reconciler adds a job for a run that has one, or BullMQ hands one out twice.
    doubleJob: () => {
      const taken = this.holder && this.apply({ type: 'take', ...this.holder, jobId: 'double', maxSteps: 4 });
      if (taken?.entries.length) throw new Error('one-continuation: a run was taken twice');
      if (this.holder) this.apply({ type: 'lose', ...this.holder, jobId: 'double' });
    },
    // To the machines, a lost job is only a run that nobody takes for a while.
    loseJob: () => (this.isJobLost = true),
    reconcile: () => (this.isJobLost = false),
    handOver: () => this.#report(this.holder, { type: 'handOver' }),
    zombie: (pick) => {
      const run = pick(this.runs.filter((each) => each !== this.holder));
      const call = pick(this.calls);
      if (run) this.apply({ type: 'take', ...run, maxSteps: 4 });
      const second = (intention) =>
        this.apply({ type: 'take', ...this.holder, maxSteps: 4, intentions: [intention] });
      if (this.holder && call)
        this.#dispatch(this.holder, call.context, (intention) => {
          if (second(intention)?.entries.length)
            throw new Error('never-twice: a second job stored an intention');
        });
      if (run && call) this.#dispatch(run, call.context);
      this.#report(run, { type: 'endStep', parts: [{ type: 'text', text: 'zombie' }] });
    },
    work: (pick) => this.work(pick),
    finishAttempt: (pick) => this.finish(pick(this.attempts.slice(-4)), pick),
  };

  /** A worker takes the run that is owed, or does one task of the run that it holds. */
  work(pick) {
    const turnId = this.state.conversation?.context.turnIds[0];
    const turn = this.state.turns.get(turnId);
    const owed = turn && owedRun(turn);
    if (owed) {
      if (this.isJobLost) return;
      const run = { turnId, runId: owed.id, jobId: `job-${owed.id}` };
      this.now = Math.max(this.now, owed.notBefore);
      const ahead = owedTasks(this.state, turn).find(
        (task) => task.kind === 'dispatch' && task.notBefore === 0,
      );
      const take = (intention) => {
        const taken = this.apply({ type: 'take', ...run, maxSteps: 4, intentions: intention && [intention] });
        if (taken.entries.length > 0) this.runs.push(run);
        return taken;
      };
      if (ahead && pick([false, true])) this.#dispatch(run, ahead.call.context, take);
      else take();
      return;
    }
    const run = this.holder;
    const task = run && pick(owedTasks(this.state, turn));
    if (!task)
      return this.#report(turn?.value === 'stopping.streaming' ? run : undefined, {
        type: 'endStep',
        parts: [],
      });
    if (task.kind === 'step') return this.#stream(run, pick);
    const call = task.call.context;
    this.now = Math.max(this.now, task.notBefore);
    if (task.kind === 'lookup') return this.#lookUp(run, call, pick);
    const obstacle = pick([
      undefined,
      undefined,
      undefined,
      undefined,
      undefined,
      'withhold',
      'unauthorized',
      'checkFailed',
    ]);
    return obstacle
      ? this.#report(run, { type: obstacle, callId: call.callId, reason: '' })
      : this.#dispatch(run, call);
  }

  /** An attempt ends, as the tool sees it. One that timed out can end again later. */
  finish(attempt, pick) {
    if (!attempt) return;
    const { run, callId, number } = attempt;
    const how =
      attempt.ended ?? pick(['succeeded', 'failed', 'threw', 'threw after', 'timedOut', 'keyConflict']);
    const isFirstWord = !attempt.reported;
    attempt.reported = true;
    if (!attempt.ended && (how === 'succeeded' || how === 'threw after')) this.effects.push(callId);
    if (how !== 'timedOut') attempt.ended = how;
    if (how === 'succeeded' || how === 'failed') {
      const result =
        how === 'failed'
          ? { outcome: how, error: 'no' }
          : { outcome: how, ...output(pick(['ok', 'ok', 'other'])) };
      this.apply({ type: 'receipt', turnId: run.turnId, callId, attempt: number, result });
    } else if (isFirstWord) {
      this.#report(run, {
        type: how === 'keyConflict' ? how : 'doubt',
        cause: how.split(' ')[0],
        callId,
        reason: '',
      });
    }
  }

  /** No more faults, and people who answer. */
  heal() {
    this.isJobLost = false;
    const first = (list) => list[0];
    for (let round = 0; round < 300 && ![...this.state.turns.values()].every(hasEnded); round++) {
      this.now += 1;
      for (const attempt of this.attempts.filter(({ reported }) => !reported)) this.finish(attempt, first);
      for (const { context } of this.calls.filter(needsSomeone)) {
        const named = { turnId: context.turnId, callId: context.callId, by: PEOPLE[0] };
        this.apply({ type: 'revoke', ...named });
        this.apply({ type: 'resolve', outcome: 'succeeded', ...evidenceOf(context), ...named });
      }
      this.work(first);
    }
  }

  #stream(run, pick) {
    const parts = pick([[], [{ type: 'text', text: pick(['', 'Hm']) }]]);
    const next = pick(['endStep', 'propose', 'propose', 'propose', 'propose', 'endStep', 'failStep']);
    const retry = pick([{ attempts: 2, backoffMs: 10 }, undefined]);
    if (next !== 'propose')
      return this.#report(run, { type: next, parts, code: 'model_error', message: '', retry });
    const toolName = pick(Object.keys(TOOLS));
    const { effect: _, ...gate } = TOOLS[toolName];
    const input = { n: pick([1, 2]) };
    const call = { callId: `call${this.state.version}`, toolName, input, inputHash: hashOf(input), ...gate };
    return this.#report(run, { type: 'propose', parts, call });
  }

  #dispatch(run, call, store = (intention) => this.#report(run, intention)) {
    const { callId, toolName, inputHash, originalHash: edited } = call;
    const { effect = 'once', rule } = TOOLS[toolName];
    const delivery = { effect, timeoutMs: 1000, attempts: 2, backoffMs: 10, withinMs: 3000 };
    const tier = edited && inputHash === hashOf({ n: 2 }) ? { roles: ['lead'] } : rule;
    const intention = {
      type: 'dispatch',
      callId,
      delivery,
      inputHash,
      parsedHash: inputHash,
      rule: edited ? tier : undefined,
    };
    const intended = store(intention)
      ?.entries.flatMap(({ facts }) => facts)
      .find(({ type }) => type === 'call.dispatched');
    if (intended)
      this.attempts.push({
        run,
        callId,
        inputHash,
        number: intended.attempt,
        wasApproved: this.#hasApproval(call, inputHash),
      });
  }

  /** An honest lookup: its final no also keeps the earlier attempts from landing. */
  #lookUp(run, { callId }, pick) {
    const truth = this.effects.includes(callId) ? 'found' : 'ruledOut';
    const type = pick([truth, truth, 'unsure', 'checkFailed']);
    if (type === 'ruledOut')
      for (const each of this.attempts) if (each.callId === callId) each.ended ??= 'threw';
    this.#report(run, { type, callId, result: output('ok'), reason: '' });
  }

  #report(run, event) {
    return run && this.apply({ type: 'report', turnId: run.turnId, runId: run.runId, event });
  }

  #onTurn(pick, command) {
    const turnId = pick([
      this.state.conversation?.context.turnIds[0],
      pick(this.turnIds),
      this.turnIds.at(-1),
    ]);
    return turnId && this.apply({ turnId, ...command }) && turnId;
  }

  /** Gives the call's id unless the command was refused. */
  #onCall(pick, commandFor) {
    const waiting = this.calls.filter(needsSomeone);
    const call = pick([pick(waiting), pick(waiting), pick(this.calls.slice(-5))])?.context;
    if (!call) return undefined;
    return (
      this.apply({ turnId: call.turnId, callId: call.callId, by: pick(PEOPLE), ...commandFor(call) }) &&
      call.callId
    );
  }
}
