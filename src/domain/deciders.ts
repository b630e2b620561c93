import type { ApprovalRule } from './approval.ts';
import type { Person } from './refs.ts';

// Who a call's rule admits. The console bundles this file, so it imports only types.

interface Asking {
  rule?: ApprovalRule;
  requester?: string;
}

/** Whether they may deny, revoke, answer or resolve it. Nobody can bring 'requester' along as a role. */
export function mayDecide({ rule, requester }: Asking, { id, roles = [] }: Person): boolean {
  return (
    rule?.roles?.some((role) => (role === 'requester' ? id === requester : roles.includes(role))) ?? true
  );
}

export function mayApprove(call: Asking, person: Person): boolean {
  return mayDecide(call, person) && !(call.rule?.excludeRequester && person.id === call.requester);
}
