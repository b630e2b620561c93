import { hasCode } from '../domain/errors.ts';
import { callStatusOf, turnStatusOf } from '../domain/records.ts';
import type { Records } from '../store/codec.ts';
import { PAGE } from '../store/journal.ts';
import { schedule } from '../store/schedules.ts';
import type { Store } from '../store/store.ts';
import { ConversationCheck } from './conversation-check.ts';
import type { AuditReport } from './problem.ts';

const CONVERSATIONS_AT_ONCE = 100;

type Findings = Omit<AuditReport, 'ok'>;

export async function audit(store: Store, conversationId: string | undefined): Promise<AuditReport> {
  const report: Findings = { turns: 0, problems: [] };
  for await (const ids of conversationId === undefined ? everyConversation(store) : [[conversationId]]) {
    for (const { turns, problems } of await Promise.all(ids.map((id) => auditConversation(store, id)))) {
      report.turns += turns;
      for (const problem of problems) report.problems.push(problem);
    }
  }
  return { ok: report.problems.length === 0, ...report };
}

async function* everyConversation(store: Store): AsyncGenerator<string[]> {
  let cursor: string | undefined;
  do {
    const page = await store.listings.page('conversations', [{}], { limit: CONVERSATIONS_AT_ONCE, cursor });
    yield page.items.flatMap(({ ids }) => ids);
    cursor = page.hasMore ? page.items.at(-1)?.position : undefined;
  } while (cursor !== undefined);
}

async function auditConversation(store: Store, conversationId: string): Promise<Findings> {
  const check = new ConversationCheck(conversationId);
  try {
    const records = await store.records.readAll(conversationId);
    const version = records.head?.version ?? 0;
    for (let from = 0; from < version; from += PAGE) {
      const span: [number, number] = [from, Math.min(from + PAGE, version)];
      for (const entry of await store.journal.readSpans(conversationId, [span])) check.add(entry);
    }
    check.finish();
    compareRecords(check, records);
    await compareIndexes(store, conversationId, check, records);
  } catch (error) {
    if (!hasCode(error, 'corrupt_record')) throw error;
    check.problems.push({
      promise: 'nothing-lost',
      code: 'corrupt_record',
      message: error.message,
      conversationId,
    });
  }
  return { turns: check.turns.size, problems: check.problems };
}

/** The machines act on the snapshots and people on the facts, so the two must agree. */
function compareRecords(check: ConversationCheck, { turns, calls }: Records): void {
  for (const turnId of turns.keys())
    check.expectOf(turnId)(check.turns.has(turnId), 'nothing-lost', 'It has a record and no facts.');
  for (const [turnId, turn] of check.turns) {
    const record = turns.get(turnId);
    const status = record && turnStatusOf(record);
    const agrees =
      status !== undefined &&
      turn.hasEnded === (status === 'committed' || status === 'cancelled' || status === 'failed') &&
      turn.isParked === (status === 'requested' || status === 'blocked');
    turn.expect(
      agrees,
      'one-authority',
      `Its record (${status ?? 'missing'}) does not follow from its facts.`,
    );
    for (const [callId, call] of turn.calls) {
      const callRecord = calls.get(callId);
      const stored = callRecord ? callStatusOf(callRecord) : 'missing';
      call.expect(
        stored === call.status,
        'one-authority',
        `Its record says ${stored}, and its facts say ${call.status}.`,
      );
    }
  }
}

/** Whatever is not over has to be where a worker or a person will find it. */
async function compareIndexes(
  store: Store,
  conversationId: string,
  check: ConversationCheck,
  records: Records,
) {
  const turnId = check.owningTurnId ?? '';
  const [turn, record] = [check.turns.get(turnId), records.turns.get(turnId)];
  const waiting = [...check.turns.values()].flatMap(({ calls }) =>
    [...calls].filter(([, call]) => call.needsSomeone),
  );
  const isIn = (name: string) => store.schedules.has(name, { conversationId, turnId });
  const [isDue, isTimed, inbox] = await Promise.all([
    !record || turn?.isParked || isIn(schedule.due(record.context.agent)),
    record?.deadline === undefined || isIn(schedule.deadlines),
    waiting.length > 0
      ? store.listings.page('inbox', [{ conversationId }], { limit: waiting.length })
      : { items: [] },
  ]);
  // These reads are of a later moment. If the conversation has moved since, it is not stuck.
  const length = await store.journal.length(conversationId);
  const version = records.head?.version ?? 0;
  if (length !== version && ((await store.records.readAll(conversationId)).head?.version ?? 0) !== version)
    return;

  check.expectOf()(
    length === version,
    'nothing-lost',
    `Its journal has ${length} entries, and its head counts ${version}.`,
  );
  turn?.expect(isDue && isTimed, 'nothing-stuck', 'It could move, and no reconciler would find it.');
  const listed = new Set(inbox.items.map(({ ids }) => ids.at(-1)));
  for (const [callId, call] of waiting)
    call.expect(listed.has(callId), 'nothing-stuck', 'It needs someone, and is not in the inbox.');
}
