import type { TurnRef } from './refs.ts';
import type { Call, Turn } from './views.ts';

export const noticeTypes = [
  'call.requested',
  'call.decided',
  'call.in-doubt',
  'call.settled',
  'turn.ended',
] as const;
export type NoticeType = (typeof noticeTypes)[number];

/** Its call or turn is as it was when this happened, however late it is delivered. */
export type Notice = {
  /** The same on redelivery. */
  id: string;
} & ({ type: Exclude<NoticeType, 'turn.ended'>; call: Call } | { type: 'turn.ended'; turn: Turn });

/** A notice as it is stored: where in a journal it happened. */
export interface NoticeRef extends TurnRef {
  type: NoticeType;
  incarnation: string;
  entry: number;
  callId: string | undefined;
}
