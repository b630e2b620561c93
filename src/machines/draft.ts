import { corruptRecord, KeeperError, quote } from '../domain/errors.ts';
import type { Entry, Fact } from '../domain/facts.ts';
import type {
  CallRecord,
  ConversationRecord,
  ConversationState,
  Spans,
  TurnRecord,
} from '../domain/records.ts';
import { callChart } from './call.ts';
import type { CallEvent } from './call-setup.ts';
import { conversationChart, type ConversationEvent } from './conversation.ts';
import type { Effect } from './effects.ts';
import { turnChart } from './turn.ts';
import type { TurnSignal } from './turn-setup.ts';

type Untimed<Event> = Event extends unknown ? Omit<Event, 'now'> : never;

/** A conversation while one command changes it. It passes events between the machines and collects facts. */
export class Draft {
  conversation: ConversationRecord | undefined;
  readonly turns: Map<string, TurnRecord | undefined>;
  readonly calls: Map<string, CallRecord | undefined>;
  readonly entries: Entry[] = [];
  readonly #before: ConversationState;
  readonly #now: number;

  constructor(before: ConversationState, now: number) {
    this.#before = before;
    this.#now = now;
    this.conversation = before.conversation;
    this.turns = new Map(before.turns);
    this.calls = new Map(before.calls);
  }

  get state(): ConversationState {
    const { conversationId, incarnation, version } = this.#before;
    const { conversation, turns, calls } = this;
    return {
      conversationId,
      incarnation,
      version: version + this.entries.length,
      conversation,
      turns,
      calls,
    };
  }

  turn(turnId: string): TurnRecord {
    return this.turns.get(turnId) ?? this.#missing(`turn ${quote(turnId)}`);
  }

  stepCalls(turnId: string): CallRecord[] {
    return this.turn(turnId).context.callIds.map((callId) => this.#call(callId));
  }

  tellConversation(event: ConversationEvent): void {
    const { effects, ...next } = conversationChart.send(
      this.conversation ?? this.#missing('the conversation'),
      event,
    );
    this.conversation = next;
    this.#carryOut(event.turnId, effects);
  }

  tellTurn(turnId: string, signal: TurnSignal): void {
    const turn = this.turn(turnId);
    const writeId = `${this.#before.incarnation}.${this.#before.version}`;
    const event = { ...signal, now: this.#now, calls: this.stepCalls(turnId), writeId };
    const { value, context, effects } = turnChart.send(turn, event);
    if (value !== turn.value || context !== turn.context) {
      this.turns.set(turnId, { value, context, spans: turn.spans });
      this.#entryFor(turnId);
    }
    this.#carryOut(turnId, effects);
  }

  tellCall(callId: string, event: Untimed<CallEvent>): void {
    const call = this.#call(callId);
    const { turnId } = call.context;
    const { value, context, effects } = callChart.send(call, { ...event, now: this.#now });
    if (value !== call.value || context !== call.context) {
      this.calls.set(callId, { value, context, spans: including(call.spans, this.#entryFor(turnId).index) });
    }
    this.#carryOut(turnId, effects);
  }

  #carryOut(turnId: string, effects: Effect[]): void {
    for (const effect of effects) {
      switch (effect.type) {
        case 'record':
          this.#record(turnId, effect.params);
          break;
        case 'refuse':
          throw new KeeperError(effect.params.code, effect.params.message);
        case 'tellCalls':
          for (const callId of this.turn(turnId).context.callIds) this.tellCall(callId, effect.params);
          break;
        case 'leaveConversation':
          this.tellConversation({ type: 'turnEnded', turnId });
          break;
        case 'startTurn':
          this.tellTurn(effect.params.turnId, { type: 'start' });
          break;
        case 'ignore':
          break;
      }
    }
  }

  #record(turnId: string, fact: Fact | undefined): void {
    if (fact) this.#entryFor(turnId).facts.push(fact);
  }

  /** Every change has an entry, with or without facts, so the journal's length is the version. */
  #entryFor(turnId: string): Entry {
    const last = this.entries.at(-1);
    if (last?.turnId === turnId) return last;
    const entry = { index: this.#before.version + this.entries.length, at: this.#now, turnId, facts: [] };
    this.entries.push(entry);
    const turn = this.turn(turnId);
    this.turns.set(turnId, { ...turn, spans: including(turn.spans, entry.index) });
    return entry;
  }

  #call(callId: string): CallRecord {
    return this.calls.get(callId) ?? this.#missing(`call ${callId}`);
  }

  #missing(what: string): never {
    throw corruptRecord(this.#before.conversationId, `the record of ${what} is missing`);
  }
}

function including(spans: Spans, index: number): Spans {
  const last = spans.at(-1);
  if (!last || last[1] < index) return [...spans, [index, index + 1]];
  return [...spans.slice(0, -1), [last[0], index + 1]];
}
