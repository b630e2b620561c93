import type { Fact } from './facts.ts';
import type { Json } from './json.ts';
import type { Message, Usage } from './messages.ts';
import type { CallRef, TurnRef } from './refs.ts';
import type { CallStatus, TurnStatus } from './status.ts';

// What the keeper's methods return. Times are ISO 8601, by Redis's clock.

export interface Turn extends TurnRef {
  agent: string;
  status: TurnStatus;
  /** The last step's text. */
  text: string;
  finishReason?: string;
  calls: Call[];
  messages: Message[];
  usage: Usage;
  error?: { code: string; message: string };
  createdAt: string;
  updatedAt: string;
  /** `watch` from here to follow on from this view. */
  cursor: string;
}

export interface Call extends CallRef {
  toolName: string;
  status: CallStatus;
  agent: string;
  tenant?: string;
  requester?: string;
  requestedAt: string;
  input: Json;
  inputHash: string;
  /** How far the durable evidence goes. 'intention' never means "did not happen". */
  evidence: 'none' | 'intention' | 'receipt' | 'history';
  decisions: { by: string; approved: boolean; reason?: string; at: string }[];
  attempts: number;
  /** From its first dispatch on: what to search for at the receiver. */
  idempotencyKey?: string;
  /** All of them, those that disagree included. */
  receipts: CallReceipt[];
  output?: Json;
  /** Why it failed, or why it is in doubt. */
  error?: string;
}

export interface CallReceipt {
  attempt: number;
  from: 'run' | 'lookup';
  outcome: 'succeeded' | 'failed';
  output?: Json;
  error?: string;
  at: string;
}

export type KeeperEvent = { cursor: string; turnId: string } & (
  | { type: 'fact'; fact: Fact & { at: string; callId?: string } }
  | { type: 'text' | 'reasoning'; step: number; text: string }
  /** The step is starting over: drop the text shown for it. */
  | { type: 'reset'; step: number }
);

export interface PageOptions {
  /** Default 50, at most 1,000. */
  limit?: number;
  cursor?: string;
}

export interface Page<Item> {
  items: Item[];
  /** Present if more may follow. */
  cursor?: string;
}
