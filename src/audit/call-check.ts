import type { CallFact, FactOf, StepResult } from '../domain/facts.ts';
import { hashOf } from '../domain/json.ts';
import type { CallStatus } from '../domain/status.ts';
import type { Expect } from './problem.ts';

/** Keeps its own account of one call, from the facts alone, and says where they break a promise. */
export class CallCheck {
  status: CallStatus | 'proposed' = 'proposed';
  readonly expect: Expect;
  readonly #inputHash: string;
  readonly #intentions: FactOf<'call.dispatched'>[] = [];
  /** Attempts that may have happened. */
  readonly #inDoubt = new Set<number>();
  readonly #receipted = new Set<number>();
  readonly #successes: { attempt: number; from: string; outputHash: string }[] = [];
  #decision: 'call.approved' | 'call.denied' | undefined;
  #personsWord: FactOf<'call.resolved'>['outcome'] | undefined;
  #wasInConflict = false;

  constructor(proposal: FactOf<'call.proposed'>, expect: Expect) {
    this.expect = expect;
    this.#inputHash = hashOf(proposal.input);
    expect(
      proposal.inputHash === this.#inputHash,
      'approved-is-what-runs',
      'The stored input is not the one that was proposed.',
    );
  }

  get isUndecided(): boolean {
    return this.status === 'requested';
  }

  get needsSomeone(): boolean {
    return this.status === 'requested' || this.status === 'unknown' || this.status === 'conflict';
  }

  add(fact: CallFact): void {
    switch (fact.type) {
      case 'call.requested':
        this.expect(!this.#decision, 'decided-stays', 'It was requested again after its decision.');
        this.expect(this.status !== 'requested', 'stored-first', 'It was requested twice.');
        this.status = 'requested';
        break;
      case 'call.approved':
      case 'call.denied':
        this.#decide(fact);
        break;
      case 'call.dispatched':
        this.#dispatch(fact);
        break;
      case 'call.receipt':
        this.#receive(fact);
        break;
      case 'call.ruled-out':
        this.#inDoubt.clear();
        break;
      case 'call.resolved':
        this.expect(
          this.status === 'unknown' || this.status === 'conflict',
          'one-authority',
          'It was resolved while not in doubt.',
        );
        this.#personsWord = fact.outcome;
        if (fact.outcome === 'retry') this.status = 'dispatched';
        break;
      case 'call.succeeded':
        this.expect(
          this.#successes.length > 0 || this.#personsWord === 'succeeded',
          'whole-turns',
          'It succeeded without a receipt.',
        );
        this.status = 'succeeded';
        break;
      case 'call.failed':
        this.expect(
          this.#personsWord === 'failed' ||
            this.#effect === 'read' ||
            this.#inDoubt.size + this.#successes.length === 0,
          'doubt-is-not-failure',
          'It is reported as failed, though an attempt may have happened.',
        );
        this.status = 'failed';
        break;
      case 'call.unknown':
        this.status = 'unknown';
        break;
      case 'call.conflict':
        this.#wasInConflict = true;
        this.status = 'conflict';
        break;
      default:
    }
  }

  /** Compares what entered history with the receipts. */
  matches({ status, outputHash }: StepResult): void {
    this.expect(
      status === this.status,
      'whole-turns',
      `History says ${status}, and its facts say ${this.status}.`,
    );
    const hashes = this.#successes.map((success) => success.outputHash);
    const agrees = outputHash === undefined ? hashes.length === 0 : hashes.includes(outputHash);
    this.expect(agrees, 'whole-turns', 'Its output in history is not that of a receipt.');
  }

  finish(): void {
    const runs = this.#successes.filter(({ from }) => from === 'run').length;
    const isDoubled = this.#effect === 'once' && runs > 1;
    this.expect(!isDoubled || this.#wasInConflict, 'never-twice', 'It succeeded twice, and nobody was told.');
  }

  get #effect() {
    return this.#intentions[0]?.effect;
  }

  #decide(fact: FactOf<'call.approved' | 'call.denied'>): void {
    this.expect(!this.#decision, 'decided-stays', 'It was decided twice.');
    if (fact.by === undefined) this.expect(!this.isUndecided, 'one-authority', 'Nobody decided its request.');
    else
      this.expect(
        this.isUndecided || this.#decision,
        'stored-first',
        'It was decided with no request stored.',
      );
    if (fact.type === 'call.approved') {
      this.expect(fact.inputHash === this.#inputHash, 'approved-is-what-runs', 'Another input was approved.');
    }
    this.#decision ??= fact.type;
    this.status = fact.type === 'call.approved' ? 'approved' : 'denied';
  }

  #dispatch(intention: FactOf<'call.dispatched'>): void {
    const [first = intention] = this.#intentions;
    this.expect(
      this.#decision === 'call.approved',
      'approved-is-what-runs',
      'It was dispatched without an approval.',
    );
    this.expect(
      intention.inputHash === this.#inputHash,
      'approved-is-what-runs',
      'It was dispatched with another input.',
    );
    this.expect(
      intention.attempt === this.#intentions.length + 1,
      'never-twice',
      'Its attempts are not in order.',
    );
    this.expect(intention.key === first.key, 'never-twice', 'It was redelivered under another key.');
    this.expect(
      intention.effect === first.effect,
      'never-twice',
      'Its effect class changed between attempts.',
    );
    const isSettled = this.status === 'succeeded' || this.status === 'failed' || this.#successes.length > 0;
    this.expect(!isSettled, 'never-twice', 'It was dispatched again after its receipt.');
    const isGuess = first.effect === 'once' && this.#inDoubt.size > 0 && this.#personsWord !== 'retry';
    this.expect(!isGuess, 'never-twice', 'It was dispatched again while an attempt was in doubt.');
    this.#personsWord = undefined;
    this.#intentions.push(intention);
    this.#inDoubt.add(intention.attempt);
    this.status = 'dispatched';
  }

  #receive({ attempt, key, from, result }: FactOf<'call.receipt'>): void {
    const intention = this.#intentions[attempt - 1];
    this.expect(intention, 'approved-is-what-runs', `Attempt ${attempt} has a receipt and no intention.`);
    this.expect(
      !intention || intention.key === key,
      'never-twice',
      "A receipt has another key than its intention's.",
    );
    if (from === 'run') {
      this.expect(!this.#receipted.has(attempt), 'never-twice', `Attempt ${attempt} has two receipts.`);
      this.#receipted.add(attempt);
    }
    this.#inDoubt.delete(attempt);
    if (result.outcome === 'failed') return;
    this.expect(
      hashOf(result.output) === result.outputHash,
      'whole-turns',
      'The stored output is not the one that was received.',
    );
    this.#successes.push({ attempt, from, outputHash: result.outputHash });
  }
}
