export const turnStatuses = [
  'queued',
  'generating',
  'requested',
  'responded',
  'dispatching',
  'blocked',
  'stopping',
  'committed',
  'cancelled',
  'failed',
] as const;
export type TurnStatus = (typeof turnStatuses)[number];

export const callStatuses = [
  'requested',
  'approved',
  'awaiting-answer',
  'dispatched',
  'unknown',
  'conflict',
  'succeeded',
  'failed',
  'denied',
  'expired',
  'revoked',
  'cancelled',
] as const;
export type CallStatus = (typeof callStatuses)[number];

export const isInDoubt = (status: CallStatus) => status === 'unknown' || status === 'conflict';

/** The public status within a machine's state, such as 'generating' in 'active.generating.streaming'. */
export function statusIn<Status extends string>(
  statuses: readonly Status[],
  state: string,
): Status | undefined {
  return state.split('.').find((name): name is Status => statuses.includes(name as Status));
}
