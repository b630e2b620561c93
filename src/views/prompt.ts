import { cutToBytes, isJsonObject } from '../domain/json.ts';
import type { Limits } from '../domain/limits.ts';
import { isBlankText, type Message, type ToolResultPart } from '../domain/messages.ts';
import { cutOutput } from '../domain/output.ts';
import { type CallLog, outputNote } from './call-log.ts';
import type { Transcript } from './transcript.ts';
import type { TurnLog } from './turn-log.ts';

/** What the model is shown: history, then this turn so far. Nothing that is stored can make it invalid. */
export function promptFor(transcript: Transcript, turnId: string, limits: Limits): Message[] {
  const messagesOf = (turn: TurnLog) => turn.messages((call) => shownResult(call, limits));
  const history = transcript.endedTurns().flatMap((turn) => closed(turn, messagesOf(turn)));
  return [...history, ...messagesOf(transcript.turn(turnId))].map(acceptable);
}

function shownResult(call: CallLog, { shownOutputBytes }: Limits): ToolResultPart | undefined {
  const result = call.result();
  const stored = call.output;
  if (!result) return undefined;
  if (!stored) {
    const note = result.note ?? '';
    return Buffer.byteLength(note) > shownOutputBytes
      ? { ...result, note: cutToBytes(note, shownOutputBytes) }
      : result;
  }
  const { output, fullBytes } = cutOutput(stored.output, shownOutputBytes);
  if (fullBytes === undefined) return result;
  return { ...result, output, note: outputNote({ ...stored, fullBytes: stored.fullBytes ?? fullBytes }) };
}

/** Some providers want the roles to alternate, so an ended turn always ends with the assistant. */
function closed({ context: { turnId }, ending }: TurnLog, messages: Message[]): Message[] {
  if (messages.at(-1)?.role === 'assistant') return messages;
  const text = ending?.type === 'turn.failed' ? '(This turn failed before a reply.)' : '(No reply.)';
  return [...messages, { turnId, role: 'assistant', parts: [{ type: 'text', text }] }];
}

function acceptable(message: Message): Message {
  const copy = wellFormedCopy(message);
  if (copy.role === 'user') copy.parts = copy.parts.filter((part) => !isBlankText(part));
  for (const part of copy.parts) {
    if (part.type === 'tool-call' && !isJsonObject(part.input)) part.input = {};
  }
  return copy;
}

/** Half an emoji is not valid UTF-8, and providers refuse the whole request for one. */
function wellFormedCopy<Value>(value: Value): Value {
  if (typeof value === 'string') return value.toWellFormed() as Value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(wellFormedCopy) as Value;
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(
    entries.map(([key, item]) => [key.toWellFormed(), wellFormedCopy(item)]),
  ) as Value;
}
