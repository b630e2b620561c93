import type { ApprovalRule } from '../domain/approval.ts';
import type { CallFact, FactOf } from '../domain/facts.ts';
import { hashOf } from '../domain/json.ts';
import type { Expect } from './problem.ts';

/** What a call's approval depends on beside its own facts. */
export interface Setting {
  requester: string | undefined;
  /** Whether this person's `always` for this tool stands at this point of the journal. */
  isGranted(toolName: string, by: string): boolean;
}

/** Keeps its own account of who agreed to one call, and holds each dispatch to it. */
export class ConsentCheck {
  readonly #proposal: FactOf<'call.proposed'>;
  readonly #setting: Setting;
  readonly #expect: Expect;
  readonly #votes = new Map<string, FactOf<'call.voted'>>();
  #inputHash = '';
  #wasRequested = false;
  #decision: 'approved' | 'denied' | undefined;
  #stoppedAs: string | undefined;
  #deadlineMs = Infinity;

  constructor(proposal: FactOf<'call.proposed'>, setting: Setting, expect: Expect) {
    this.#proposal = proposal;
    this.#setting = setting;
    this.#expect = expect;
    this.#takeInput(proposal);
  }

  add(fact: CallFact, at: number): void {
    const expect = this.#expect;
    switch (fact.type) {
      case 'call.requested':
        expect(!this.#decision, 'decided-stays', 'It was requested again after its decision.');
        expect(!this.#wasRequested, 'stored-first', 'It was requested twice.');
        this.#wasRequested = true;
        this.#deadlineMs = at + Math.ceil(this.#proposal.rule?.expiresInMs ?? Infinity);
        break;
      case 'call.edited':
        expect(!this.#decision, 'decided-stays', 'It was edited after its decision.');
        this.#takeInput(fact);
        break;
      case 'call.voted':
        expect(this.#wasRequested || fact.granted, 'stored-first', 'It was voted on with no request stored.');
        expect(at < this.#deadlineMs, 'approved-is-what-runs', 'It was voted on after it had expired.');
        if (fact.inputHash === this.#inputHash) this.#votes.set(fact.by, fact);
        break;
      case 'call.approved':
        this.#decide('approved');
        expect(fact.inputHash === this.#inputHash, 'approved-is-what-runs', 'Another input was approved.');
        expect(
          this.#hasVotesFor(this.#proposal.rule),
          'one-authority',
          'It was approved without the votes that its rule wanted.',
        );
        this.#deadlineMs =
          at + Math.ceil((this.#proposal.gated && this.#proposal.rule?.validForMs) || Infinity);
        break;
      case 'call.denied':
        this.#decide('denied');
        break;
      case 'call.expired':
      case 'call.revoked':
      case 'call.cancelled':
        this.#stoppedAs = fact.type;
        break;
      case 'call.dispatched':
        this.#dispatch(fact, at);
        break;
      default:
    }
  }

  #takeInput({ input, inputHash }: FactOf<'call.proposed' | 'call.edited'>): void {
    this.#inputHash = hashOf(input);
    this.#votes.clear();
    this.#expect(
      inputHash === this.#inputHash,
      'approved-is-what-runs',
      'The stored input is not the one that was given.',
    );
  }

  #decide(decision: 'approved' | 'denied'): void {
    this.#expect(!this.#decision && !this.#stoppedAs, 'decided-stays', 'It was decided twice.');
    this.#decision ??= decision;
  }

  #dispatch({ inputHash, attempt, rule }: FactOf<'call.dispatched'>, at: number): void {
    const expect = (holds: boolean, otherwise: string) =>
      this.#expect(holds, 'approved-is-what-runs', `It was dispatched ${otherwise}.`);
    expect(this.#decision === 'approved', 'without an approval');
    expect(this.#hasVotesFor(this.#proposal.rule), 'without the votes that its rule wanted');
    expect(!rule || this.#hasVotesFor(rule), 'without the votes that its edited input needed');
    expect(inputHash === this.#inputHash, 'with another input');
    expect(!this.#stoppedAs, `after ${this.#stoppedAs}`);
    expect(attempt > 1 || at < this.#deadlineMs, 'after its approval had run out');
  }

  #hasVotesFor(rule: ApprovalRule = {}): boolean {
    const { gated, toolName } = this.#proposal;
    const { requester } = this.#setting;
    if (!gated && !this.#wasRequested) return true;
    const valid = [...this.#votes.values()].filter(({ by, roles = [], granted }) => {
      if (granted && !(rule.allowAlways && this.#setting.isGranted(toolName, by))) return false;
      if (by === requester && rule.excludeRequester) return false;
      const held = new Set(roles);
      if (by === requester) held.add('requester');
      else held.delete('requester');
      return !rule.roles || rule.roles.some((role) => held.has(role));
    });
    return valid.length >= (rule.quorum ?? 1);
  }
}
