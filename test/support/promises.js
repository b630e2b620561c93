// The ten promises, as questions about a simulated world. They go by its own record, beside the auditor's.
import { isDeepStrictEqual } from 'node:util';
import { callRecordSchema, callStatusOf, turnRecordSchema, turnStatusOf } from '../../src/domain/records.ts';
import { hasEnded, isAtRest, isHeld, needsSomeone, owedRun } from '../../src/machines/owed.ts';
import { decodeEntry, encodeEntry } from '../../src/store/codec.ts';
import { promptFor } from '../../src/views/prompt.ts';
import { Transcript } from '../../src/views/transcript.ts';
import { promptFlaws } from './model.js';
import { limits } from './world.js';

function holds(promise, isSo, otherwise) {
  if (!isSo) throw new Error(`${promise}: ${otherwise}`);
}

/** Looks at the world after each move. */
export class Watcher {
  #decided = new Set();
  #resumed = new Set();
  #seenEntries = 0;

  check(world) {
    const { state, transcript, journal } = world;
    for (const call of world.calls) {
      const { callId, turnId } = call.context;
      const [status, log] = [callStatusOf(call), transcript.turn(turnId).calls.get(callId)];
      holds('stored-first', log, `${callId} can be seen, and is not in the journal`);
      holds('one-authority', log.status === status, `${callId} is ${status}, and shown as ${log.status}`);
      holds(
        'decided-stays',
        status !== 'requested' || !this.#decided.has(callId),
        `${callId} is requested again`,
      );
      if (status !== 'requested') this.#decided.add(callId);
    }

    for (const { turnId, facts } of journal.slice(this.#seenEntries)) {
      for (const { step } of facts.filter(({ type }) => type === 'step.settled')) {
        holds(
          'one-continuation',
          !this.#resumed.has(`${turnId} ${step}`),
          `step ${step} of ${turnId} went on twice`,
        );
        this.#resumed.add(`${turnId} ${step}`);
      }
    }
    this.#seenEntries = journal.length;

    const [turnId] = state.conversation.context.turnIds;
    const turn = state.turns.get(turnId);
    if (!turn) return;
    const { callIds } = turn.context;
    const waitsForSomeone = isAtRest(turn) && callIds.some((callId) => needsSomeone(state.calls.get(callId)));
    holds('nothing-stuck', waitsForSomeone || isHeld(turn) || owedRun(turn), `nothing would move ${turnId}`);
    if (isHeld(turn) && turnStatusOf(turn) === 'generating' && callIds.length === 0) {
      const flaws = promptFlaws(
        promptFor(transcript.history(transcript.turn(turnId).position), transcript.turn(turnId), limits),
      );
      holds('whole-turns', flaws.length === 0, flaws.join());
    }
  }
}

export function checkAtTheEnd(world) {
  world.audit.finish();
  for (const { promise, message } of world.audit.problems)
    holds(promise, false, `the auditor says: ${message}`);
  for (const [turnId, turn] of world.state.turns)
    holds('nothing-stuck', hasEnded(turn), `${turnId} is ${turn.value}`);

  for (const call of world.calls) {
    const { callId, delivery, resolution, inputHash } = call.context;
    const sent = world.attempts.filter((each) => each.callId === callId);
    const effects = delivery?.effect === 'read' ? 0 : world.effects.filter((id) => id === callId).length;
    const mayRun = !world.neverToRun.has(callId) && sent.every(({ wasApproved }) => wasApproved);
    holds('approved-is-what-runs', sent.length === 0 || mayRun, `${callId} ran`);
    holds(
      'approved-is-what-runs',
      sent.every((each) => each.inputHash === inputHash),
      `${callId} ran with another input`,
    );
    holds(
      'never-twice',
      delivery?.effect !== 'once' || effects <= 1 || world.retried.has(callId),
      `${callId} happened twice`,
    );
    const isAdmitted = ['succeeded', 'unknown', 'conflict'].includes(callStatusOf(call));
    holds(
      'doubt-is-not-failure',
      effects === 0 || isAdmitted || resolution?.outcome === 'failed',
      `${callId} happened`,
    );
  }

  // All that a process has after a restart is what was written down.
  const historyOf = (transcript) => JSON.stringify(transcript.history().map((turn) => turn.messages()));
  const reread = new Transcript(
    'c',
    world.journal.map((entry) => decodeEntry(encodeEntry(entry), entry.index)),
  );
  holds('nothing-lost', historyOf(reread) === historyOf(world.transcript), 'history reads back differently');
  for (const [schema, records] of [
    [turnRecordSchema, world.state.turns],
    [callRecordSchema, world.state.calls],
  ]) {
    for (const stored of [...records.values()].map((record) => JSON.parse(JSON.stringify(record)))) {
      holds(
        'nothing-lost',
        isDeepStrictEqual(schema.parse(stored), stored),
        'a record reads back differently',
      );
    }
  }
  holds('one-authority', !historyOf(reread).includes('zombie'), 'a run that had lost its turn wrote to it');
}
