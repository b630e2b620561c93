import type { CallFact, FactOf } from '../domain/facts.ts';
import type { ToolResultPart } from '../domain/messages.ts';
import type { StoredOutput } from '../domain/output.ts';
import type { TurnContext } from '../domain/refs.ts';
import type { CallStatus } from '../domain/status.ts';
import { isoTime } from '../domain/time.ts';
import type { Call } from '../domain/views.ts';

const STATUS_AFTER: Partial<Record<CallFact['type'], CallStatus>> = {
  'call.approved': 'approved',
  'call.denied': 'denied',
  'call.dispatched': 'dispatched',
  'call.succeeded': 'succeeded',
  'call.failed': 'failed',
  'call.unknown': 'unknown',
  'call.conflict': 'conflict',
};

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
  readonly #decisions: Call['decisions'] = [];
  readonly #receipts: (FactOf<'call.receipt'> & { at: number })[] = [];
  #intention: FactOf<'call.dispatched'> | undefined;
  #resolvedOutput: StoredOutput | undefined;
  #latestDoubt = '';
  #reason: string | undefined;

  constructor(proposal: FactOf<'call.proposed'>, at: number) {
    this.proposal = proposal;
    this.#proposedAt = at;
  }

  add(fact: CallFact, at: number): void {
    this.status = STATUS_AFTER[fact.type] ?? this.status;
    switch (fact.type) {
      case 'call.approved':
      case 'call.denied':
        if (fact.by === undefined) break;
        this.#decisions.push({
          by: fact.by,
          approved: fact.type === 'call.approved',
          ...(fact.reason !== undefined && { reason: fact.reason }),
          at: isoTime(at),
        });
        break;
      case 'call.dispatched':
        this.#intention = fact;
        break;
      case 'call.doubted':
        this.#latestDoubt = `Attempt ${fact.attempt}: ${fact.reason}`;
        break;
      case 'call.receipt':
        this.#receipts.push({ ...fact, at });
        break;
      case 'call.resolved':
        this.#resolvedOutput = fact.result;
        if (fact.outcome === 'retry') this.status = 'dispatched';
        break;
      case 'call.failed':
      case 'call.unknown':
      case 'call.conflict':
        this.#reason = `${fact.reason} ${this.#latestDoubt}`.trim();
        break;
      default:
    }
  }

  /** A person's word stands over the receipts, and the first receipt over later ones. */
  get output(): Omit<StoredOutput, 'outputHash'> | undefined {
    if (this.status !== 'succeeded') return undefined;
    const results = this.#receipts.map(({ result }) => result);
    return (
      this.#resolvedOutput ?? results.find((result) => result.outcome === 'succeeded') ?? { output: null }
    );
  }

  view({ hasEnded, ...owner }: CallOwner): Call {
    const { callId, toolName, input, inputHash } = this.proposal;
    const hasError = this.status === 'failed' || this.status === 'unknown' || this.status === 'conflict';
    return {
      ...owner,
      callId,
      toolName,
      status: this.status,
      requestedAt: isoTime(this.#proposedAt),
      input,
      inputHash,
      evidence: this.#evidence(hasEnded),
      decisions: this.#decisions,
      attempts: this.#intention?.attempt ?? 0,
      idempotencyKey: this.#intention?.key,
      receipts: this.#receipts.map(({ attempt, from, result, at }) => ({
        attempt,
        from,
        outcome: result.outcome,
        ...(result.outcome === 'succeeded' ? { output: result.output } : { error: result.error }),
        at: isoTime(at),
      })),
      output: this.output?.output,
      error: hasError ? this.#reason : undefined,
    };
  }

  /** What the model is told. Undefined while the call is still on its way. */
  result(): ToolResultPart | undefined {
    if (this.status === 'requested' || this.status === 'approved' || this.status === 'dispatched')
      return undefined;
    const { callId, toolName } = this.proposal;
    const { output } = this;
    const note = this.#note();
    return {
      type: 'tool-result',
      callId,
      toolName,
      status: this.status,
      ...(output && { output: output.output }),
      ...(note && { note }),
    };
  }

  #note(): string | undefined {
    switch (this.status) {
      case 'succeeded':
        return outputNote(this.output);
      case 'denied': {
        const denial = this.#decisions.find(({ approved }) => !approved);
        if (!denial)
          return 'Not run: the same call was denied earlier in this turn. Do not ask for it again.';
        return `Not run: a person denied this call.${denial.reason ? ` Their reason: ${denial.reason}` : ''}`;
      }
      case 'unknown':
      case 'conflict':
        return `This call may have happened. Do not repeat it: a person has to check. ${this.#reason}`;
      default:
        return this.#reason;
    }
  }

  #evidence(turnHasEnded: boolean): Call['evidence'] {
    if (!this.#intention) return 'none';
    if (turnHasEnded && (this.status === 'succeeded' || this.status === 'failed')) return 'history';
    // A later attempt's refusal is no receipt for the attempt that is in doubt.
    const isConfirmed =
      this.#receipts.length > 0 && this.status !== 'unknown' && this.status !== 'dispatched';
    return isConfirmed ? 'receipt' : 'intention';
  }
}

export function outputNote({ note, fullBytes }: Partial<StoredOutput> = {}): string | undefined {
  const cut =
    fullBytes === undefined ? undefined : `The output was ${fullBytes} bytes; this is only its start.`;
  return [note, cut].filter(Boolean).join(' ') || undefined;
}
