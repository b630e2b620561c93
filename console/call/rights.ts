import { mayApprove, mayDecide } from '../../src/domain/deciders.ts';
import type { Call } from '../../src/index.ts';
import type { Person } from '../api/session.ts';

// Only to choose which buttons to show: the server judges every write.

/** Over HTTP, a call that names no roles is for the role "approver". */
export const rolesFor = ({ rule }: Call) => rule?.roles ?? ['approver'];

export const canDecide = (call: Call, me: Person) =>
  mayDecide({ requester: call.requester, rule: { roles: rolesFor(call) } }, me);

export const hasVoted = ({ decisions }: Call, me: Person) => decisions.some(({ by }) => by === me.id);

export const canApprove = (call: Call, me: Person) =>
  call.status === 'requested' && canDecide(call, me) && mayApprove(call, me) && !hasVoted(call, me);
