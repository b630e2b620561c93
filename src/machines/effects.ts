import type { CallReport } from '../domain/commands.ts';
import type { KeeperErrorCode } from '../domain/errors.ts';
import type { Fact } from '../domain/facts.ts';

// A machine does nothing itself. Its actions are data, and `advance` carries them out.

export interface Refusal {
  code: KeeperErrorCode;
  message: string;
}

export type Effect =
  | { type: 'record'; params: Fact | undefined }
  | { type: 'refuse'; params: Refusal }
  | { type: 'ignore' }
  /** From a turn to the calls of its step. */
  | { type: 'tellCalls'; params: CallReport }
  /** From a turn to its conversation. */
  | { type: 'leaveConversation' }
  /** From a conversation to a turn. */
  | { type: 'startTurn'; params: { turnId: string } };

/** Declares the effects to XState's `setup`. */
export const effects = {
  record(_args: unknown, _fact: Fact | undefined) {},
  refuse(_args: unknown, _refusal: Refusal) {},
  ignore() {},
  tellCalls(_args: unknown, _event: CallReport) {},
  leaveConversation() {},
  startTurn(_args: unknown, _turn: { turnId: string }) {},
};

export function record<Args>(fact: Fact | ((args: Args) => Fact | undefined)) {
  return { type: 'record', params: fact } as const;
}

export function refuse<Args>(code: KeeperErrorCode, message: string | ((args: Args) => string)) {
  const params = (args: Args): Refusal => ({
    code,
    message: typeof message === 'string' ? message : message(args),
  });
  return { type: 'refuse', params } as const;
}

/** A declared no-op. */
export const ignore = { actions: 'ignore' } as const;
