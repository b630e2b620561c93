import type { ApprovalRule, Vote } from '../../domain/approval.ts';
import type { Decision } from '../../domain/commands.ts';
import { mayApprove } from '../../domain/deciders.ts';
import type { CallRecord } from '../../domain/records.ts';
import type { Person } from '../../domain/refs.ts';

// Who may decide a call, and when their votes are enough. The call machine's guards are these questions.

type Call = CallRecord['context'];
type Rule = ApprovalRule | undefined;

/** What stands around a call at the moment of asking. */
interface Surroundings {
  requester: string | undefined;
  grants: Vote[];
}

export const voteOf = ({ id, roles }: Person, always?: boolean): Vote =>
  always ? { by: id, roles, always } : { by: id, roles };

function counts(vote: Vote, rule: Rule, { requester, grants }: Surroundings): boolean {
  const stands = !vote.granted || (rule?.allowAlways === true && grants.some(({ by }) => by === vote.by));
  return stands && mayApprove({ rule, requester }, { id: vote.by, roles: vote.roles });
}

export function standing(votes: Vote[], rule: Rule, surroundings: Surroundings): Vote[] {
  return votes.filter((vote) => counts(vote, rule, surroundings));
}

export function satisfy(votes: Vote[], rule: Rule, surroundings: Surroundings): boolean {
  return standing(votes, rule, surroundings).length >= (rule?.quorum ?? 1);
}

/** The votes that earlier `always` decisions cast for a new call. */
export function granted(rule: Rule, surroundings: Surroundings): Vote[] {
  const votes = surroundings.grants.map(({ by, roles }) => ({ by, roles, granted: true }));
  return standing(votes, rule, surroundings);
}

export function isEdit(call: Call, { edit }: Decision): boolean {
  return edit !== undefined && edit.inputHash !== call.inputHash;
}

/** The same person, the same input as a result, and no `always` that is new. */
export function isRepeat(call: Call, decision: Decision & { by: Person }): boolean {
  const resulting = decision.edit?.inputHash ?? decision.inputHash ?? call.inputHash;
  const vote = call.votes.find(({ by, granted }) => by === decision.by.id && !granted);
  return resulting === call.inputHash && vote !== undefined && (!decision.always || vote.always === true);
}
