import type { Receipt, Report } from '../domain/commands.ts';
import type { Applied, Services } from '../engine/actor.ts';
import type { Transcript } from '../views/transcript.ts';
import type { TurnLog } from '../views/turn-log.ts';
import type { ServedAgent } from './served-agent.ts';

/** What a task gets from its run. */
export interface Scope {
  services: Services;
  agent: ServedAgent;
  transcript: Transcript;
  turn: TurnLog;
  /** Changes nothing once the run has lost the turn. */
  report(event: Report['event']): Promise<Applied>;
  /** Works whoever holds the turn, and after the run is over. */
  storeReceipt(receipt: Omit<Receipt, 'type'>): Promise<unknown>;
  /** True once no new work should start. */
  isStopping(): boolean;
  isCancelled(): boolean;
  /** Calls `act` when the run begins to stop. Gives the way to stop listening. */
  onStop(act: () => void): () => void;
  /** Calls `act` when a cancel has given up on this call. */
  onAbandoned(callId: string, act: () => void): () => void;
}
