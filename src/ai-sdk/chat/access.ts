import { type Call, type Keeper, KeeperError, mayApprove, mayDecide, type Principal } from '../../index.ts';

export type Person = Exclude<Principal, string>;

export const personOf = (by: Principal): Person => (typeof by === 'string' ? { id: by } : by);

/** False if there is no such conversation. Throws if it is somebody else's. */
export async function ownChatExists(keeper: Keeper, id: string, person: Person): Promise<boolean> {
  const conversation = await keeper.getConversation(id).catch(unless('not_found'));
  if (!conversation) return false;
  if (conversation.owner === person.id && conversation.tenant === person.tenant) return true;
  throw new KeeperError('not_found', 'You have no chat with this id.');
}

/** For `catch`: swallows a refusal with that code. */
export function unless(code: KeeperError['code']) {
  return (error: unknown): undefined => {
    if (!(error instanceof KeeperError && error.code === code)) throw error;
  };
}

/**
 * The library lets anyone decide a call whose rule has no roles. Here "anyone" would be the customer whose own
 * refund it is, so such a call wants the role 'approver', as it does over HTTP.
 */
export function may(person: Person, act: 'approve' | 'deny' | 'answer', call: Call): boolean {
  const asked = { ...call, rule: { ...call.rule, roles: call.rule?.roles ?? ['approver'] } };
  return act === 'approve' ? mayApprove(asked, person) : mayDecide(asked, person);
}
