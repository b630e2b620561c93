import { Check, CheckCheck, Pencil } from 'lucide-react';
import { type ComponentType, type ReactNode, useState } from 'react';
import type { Call } from '../../src/index.ts';
import { useMe } from '../api/session.ts';
import { Exact } from '../ui/exact.tsx';
import { isSecondClick } from '../ui/steady.ts';
import { ResolveSheet } from './doubt.tsx';
import { EditSheet } from './edit-sheet.tsx';
import { canApprove, canDecide, hasVoted } from './rights.ts';
import { AlwaysSheet, AnswerSheet, type CallSheetProps, DenySheet, WithdrawSheet } from './sheets.tsx';
import { isInDoubt, votesOn, whoMayDecide } from './standing.ts';

interface Props {
  call: Call;
  isBusy: boolean;
  approve: () => void;
  open: (sheet: ComponentType<CallSheetProps>) => void;
}

/** What the signed-in person can do about a call that needs someone. */
export function Actions({ call, isBusy, approve, open }: Props) {
  const me = useMe();
  const [readHash, setReadHash] = useState(call.inputHash);
  const isRequest = call.status === 'requested';

  if (!canDecide(call, me))
    return <Bar says={isRequest ? votesOn(call, me) : `Waiting for ${whoMayDecide(call)}`} />;
  if (isInDoubt(call)) {
    return (
      <Bar says="Needs someone to check">
        <button className="primary" aria-keyshortcuts="r" onClick={() => open(ResolveSheet)}>
          Resolve
        </button>
      </Bar>
    );
  }
  if (!isRequest) {
    return (
      <Bar says="Needs an answer">
        <button onClick={() => open(WithdrawSheet)}>Withdraw</button>
        <button className="primary" aria-keyshortcuts="r" onClick={() => open(AnswerSheet)}>
          Answer
        </button>
      </Bar>
    );
  }

  const deny = (
    <button aria-keyshortcuts="d" onClick={() => open(DenySheet)}>
      Deny
    </button>
  );
  if (hasVoted(call, me)) return <Bar says={votesOn(call, me)}>{deny}</Bar>;
  if (!canApprove(call, me))
    return <Bar says="You asked for this, so someone else has to approve">{deny}</Bar>;
  // A click that was aimed at the old input must not approve the new one.
  if (readHash !== call.inputHash) {
    return (
      <Bar says="Someone changed the details just now">
        <button key="read" onClick={() => setReadHash(call.inputHash)}>
          I have read the changes
        </button>
      </Bar>
    );
  }

  return (
    <Bar says={votesOn(call, me)}>
      {call.rule?.allowAlways && (
        <button className="quiet minor" onClick={() => open(AlwaysSheet)}>
          <CheckCheck /> Always allow
        </button>
      )}
      <button className="quiet minor" aria-keyshortcuts="e" onClick={() => open(EditSheet)}>
        <Pencil /> Edit
      </button>
      {deny}
      <button
        className="primary"
        aria-keyshortcuts="a"
        disabled={isBusy}
        onClick={(event) => isSecondClick(event) || approve()}
      >
        <Check /> Approve
      </button>
    </Bar>
  );
}

function Bar({ says, children }: { says: string; children?: ReactNode }) {
  return (
    <div className="actions">
      <p role="status">
        <Exact text={says} />
      </p>
      {children}
    </div>
  );
}
