import type { CallFact, FactOf } from '../domain/facts.ts';
import { copyJson, type Json } from '../domain/json.ts';
import type { ToolResultPart } from '../domain/messages.ts';
import type { StoredOutput } from '../domain/output.ts';
import type { TurnContext } from '../domain/refs.ts';
import { type CallStatus, callStatuses, isInDoubt } from '../domain/status.ts';
import { isoTime } from '../domain/time.ts';
import type { Call } from '../domain/views.ts';

/** A fact named after a status is the call's entering it. */
const STATUS_AFTER = new Map<string, CallStatus>(callStatuses.map((status) => [`call.${status}`, status]));
const ON_ITS_WAY: CallStatus[] = ['requested', 'approved', 'awaiting-answer', 'dispatched'];

/** What a call's view takes from its turn. */
export interface CallOwner extends Omit<TurnContext, 'context'> {
  agent: string;
  hasEnded: boolean;
}

/** The fold of one call's facts. */
export class CallLog {
  readonly proposal: FactOf<'call.proposed'>;
  status: CallStatus = 'requested';
  readonly #proposedAt: number;
  #decisions: Call['decisions'] = [];
  #edit: FactOf<'call.edited'> | undefined;
  #rule: Call['rule'];
  #deadlineMs: number | undefined;
  #wasAsked = false;
  #wasHandedOut = false;
  #answer: StoredOutput | undefined;
  readonly #receipts: (FactOf<'call.receipt'> & { at: number })[] = [];
  #intention: FactOf<'call.dispatched'> | undefined;
  readonly #dispatches: Call['dispatches'] = [];
  #settledBy: Call['settledBy'];
  #resolvedOutput: StoredOutput | undefined;
  #latestDoubt = '';
  #reason: string | undefined;

  constructor(proposal: FactOf<'call.proposed'>, at: number) {
    this.proposal = proposal;
    this.#proposedAt = at;
    this.#rule = proposal.rule;
  }

  add(fact: CallFact, at: number): void {
    this.status = STATUS_AFTER.get(fact.type) ?? this.status;
    this.#wasAsked ||= this.#isInDoubt;
    switch (fact.type) {
      case 'call.requested':
      case 'call.approved':
      case 'call.awaiting-answer':
        this.#deadlineMs = fact.deadlineMs;
        this.#wasHandedOut ||= fact.type === 'call.awaiting-answer';
        this.#wasAsked ||= fact.type !== 'call.approved';
        break;
      case 'call.edited':
        this.#edit = fact;
        this.#decisions = [];
        break;
      case 'call.voted':
        this.#decide(fact.by, true, fact.reason, at);
        break;
      case 'call.denied':
        if (fact.by === undefined) this.#reason = fact.reason;
        else {
          this.#decide(fact.by, false, fact.reason, at);
          this.#reason = `Not run: a person denied this call.${fact.reason ? ` Their reason: ${fact.reason}` : ''}`;
        }
        break;
      case 'call.answered':
        this.#answer = fact.result;
        this.#settledBy = { by: fact.by, how: 'answered' };
        break;
      case 'call.dispatched':
        this.#intention = fact;
        this.#dispatches.push({ attempt: fact.attempt, at: isoTime(at) });
        this.#rule = fact.rule ?? this.#rule;
        break;
      case 'call.doubted':
        this.#latestDoubt = `Attempt ${fact.attempt}: ${fact.reason}`;
        Object.assign(this.#dispatches[fact.attempt - 1] ?? {}, { doubt: fact.reason });
        break;
      case 'call.receipt':
        this.#receipts.push({ ...fact, at });
        break;
      case 'call.resolved':
        this.#resolvedOutput = fact.result;
        if (fact.outcome === 'retry') this.status = 'dispatched';
        else this.#settledBy = { by: fact.by, how: 'resolved' };
        break;
      case 'call.failed':
      case 'call.unknown':
      case 'call.conflict':
      case 'call.expired':
      case 'call.revoked':
      case 'call.cancelled':
        this.#reason =
          fact.type === 'call.conflict' ? fact.reason : `${fact.reason} ${this.#latestDoubt}`.trim();
        if (fact.type === 'call.revoked' && fact.by !== undefined)
          this.#settledBy = { by: fact.by, how: 'revoked' };
        break;
      default:
    }
  }

  /** What runs. */
  get input(): Json {
    return (this.#edit ?? this.proposal).input;
  }

  /** Whether it did, or may have done, something that the model must go on knowing of. */
  get hadEffect(): boolean {
    const mayHave = this.status === 'succeeded' || this.#isInDoubt || this.status === 'dispatched';
    return (mayHave && this.#intention?.effect !== 'read') || this.#mayBeDoneElsewhere;
  }

  /** It was approved and handed out, and no answer came. */
  get #mayBeDoneElsewhere(): boolean {
    return this.#wasHandedOut && this.proposal.gated === true && !this.#answer;
  }

  get #isInDoubt(): boolean {
    return isInDoubt(this.status);
  }

  /** A person's word stands over the receipts, and the first receipt over later ones. */
  get output(): Omit<StoredOutput, 'outputHash'> | undefined {
    if (this.status !== 'succeeded') return undefined;
    const results = this.#receipts.map(({ result }) => result);
    return (
      this.#answer ??
      this.#resolvedOutput ??
      results.find((result) => result.outcome === 'succeeded') ?? { output: null }
    );
  }

  view({ conversationId, turnId, agent, tenant, requester, hasEnded }: CallOwner): Call {
    const { callId, toolName, summary } = this.proposal;
    const isTimed = this.status === 'expired' || (ON_ITS_WAY.includes(this.status) && !this.#intention);
    const hasError = !ON_ITS_WAY.includes(this.status) && this.status !== 'succeeded';
    return {
      conversationId,
      turnId,
      callId,
      toolName,
      status: this.status,
      summary: this.#edit ? undefined : summary,
      agent,
      tenant,
      requester,
      requestedAt: isoTime(this.#proposedAt),
      rule: copyJson(this.#rule),
      wasAsked: this.#wasAsked,
      expiresAt: isTimed && this.#deadlineMs !== undefined ? isoTime(this.#deadlineMs) : undefined,
      input: copyJson(this.input),
      inputHash: (this.#edit ?? this.proposal).inputHash,
      originalInput: this.#edit && copyJson(this.proposal.input),
      evidence: this.#evidence(hasEnded),
      decisions: this.#decisions,
      settledBy: this.#isInDoubt ? undefined : this.#settledBy,
      attempts: this.#intention?.attempt ?? 0,
      dispatches: this.#dispatches,
      idempotencyKey: this.#intention?.key,
      receipts: this.#receipts.map(({ attempt, from, result, at }) => ({
        attempt,
        from,
        outcome: result.outcome,
        ...(result.outcome === 'succeeded' ? { output: copyJson(result.output) } : { error: result.error }),
        at: isoTime(at),
      })),
      output: copyJson(this.output?.output),
      error: hasError ? this.#reason : undefined,
    };
  }

  /** What the model is told. Undefined while the call is still on its way. */
  result(): ToolResultPart | undefined {
    if (ON_ITS_WAY.includes(this.status)) return undefined;
    const { callId, toolName } = this.proposal;
    const { output } = this;
    const note = this.note(output);
    return {
      type: 'tool-result',
      callId,
      toolName,
      status: this.status,
      ...(output && { output: output.output }),
      ...(note && { note }),
    };
  }

  /** What the model needs to know beside `output`, which may be a cut copy. */
  note(output: Partial<StoredOutput> = {}): string | undefined {
    const notes = [
      this.#isInDoubt && 'This call may have happened. Do not repeat it: a person has to check.',
      this.status !== 'succeeded' && this.#reason,
      this.#mayBeDoneElsewhere && 'It had been approved, so the work may have been done all the same.',
      output.note,
      output.fullBytes && `The output was ${output.fullBytes} bytes; this is only its start.`,
      // Last, because it may be long enough to be cut.
      this.#edit &&
        `An approver deliberately edited the input, and changed it to: ${JSON.stringify(this.#edit.input)}`,
    ];
    return notes.filter(Boolean).join(' ') || undefined;
  }

  #decide(by: string, approved: boolean, reason: string | undefined, at: number): void {
    const others = this.#decisions.filter((decision) => decision.by !== by);
    this.#decisions = [...others, { by, approved, ...(reason !== undefined && { reason }), at: isoTime(at) }];
  }

  #evidence(turnHasEnded: boolean): Call['evidence'] {
    if (this.#answer) return turnHasEnded ? 'history' : 'receipt';
    if (!this.#intention) return 'none';
    if (turnHasEnded && (this.status === 'succeeded' || this.status === 'failed')) return 'history';
    // A later attempt's refusal is no receipt for the attempt that is in doubt.
    const isConfirmed =
      this.#receipts.length > 0 && this.status !== 'unknown' && this.status !== 'dispatched';
    return isConfirmed ? 'receipt' : 'intention';
  }
}
