import type { Logger } from 'pino';
import { hasCode } from '../domain/errors.ts';
import { Clock } from './clock.ts';
import { type Change, type Commit, prepareCommit } from './commit.ts';
import { Connection, type RedisSource } from './connection.ts';
import { type Durability, DurabilityCheck } from './durability.ts';
import { mayWrite, openNamespace } from './format.ts';
import { Journal } from './journal.ts';
import type { Keys } from './keys.ts';
import { Listings } from './listings.ts';
import { LiveTexts } from './live-text.ts';
import { Reader } from './reader.ts';
import { Records } from './records.ts';
import { Replication } from './replication.ts';
import { Roster } from './roster.ts';
import { Schedules } from './schedules.ts';
import { Schemas } from './schemas.ts';
import { Scripts } from './scripts.ts';
import { Wakeups } from './wakeups.ts';

export interface Store {
  connection: Connection;
  /** For BullMQ, whose locks must not queue up behind a WAIT. */
  queueConnection: Connection;
  keys: Keys;
  clock: Clock;
  records: Records;
  journal: Journal;
  listings: Listings;
  schedules: Schedules;
  schemas: Schemas;
  roster: Roster;
  liveTexts: LiveTexts;
  wakeups: Wakeups;
  /** Throws 'unsafe_redis'. Commits check by themselves. */
  checkDurability(): Promise<void>;
  prepareCommit(change: Change): Commit;
  close(): void;
}

export interface StoreOptions {
  redis: RedisSource;
  namespace: string;
  durability: Durability;
  logger: Logger;
  clockAheadMs: (() => number) | undefined;
}

export async function openStore({
  redis,
  namespace,
  durability,
  logger,
  clockAheadMs,
}: StoreOptions): Promise<Store> {
  const connection = new Connection(redis, logger);
  const check = new DurabilityCheck(connection, durability);
  try {
    await connection
      .request(() => check.run())
      .catch(async (error: unknown) => {
        // A user who cannot write acknowledges nothing, so has nothing to lose.
        if (!hasCode(error, 'unsafe_redis') || (await mayWrite(connection, namespace))) throw error;
      });
    const replicas = typeof durability === 'object' ? durability.replicas : 0;
    const mayConfirm = replicas > 0 && (await mayWrite(connection, namespace));
    return assemble(
      connection,
      await openNamespace(connection, namespace),
      check,
      new Clock(connection, clockAheadMs),
      {
        writes: replicas,
        reads: mayConfirm ? replicas : 0,
      },
    );
  } catch (error) {
    connection.close();
    throw error;
  }
}

function assemble(
  connection: Connection,
  keys: Keys,
  check: DurabilityCheck,
  clock: Clock,
  replicas: { writes: number; reads: number },
): Store {
  const scripts = new Scripts(
    connection,
    keys,
    clock,
    check,
    new Replication(connection, keys, replicas.writes),
  );
  const reader = new Reader(connection, keys, new Replication(connection, keys, replicas.reads));
  const journal = new Journal(reader);
  const queueConnection = replicas.writes > 0 ? connection.another() : connection;
  const wakeups = new Wakeups(connection, keys.wakeups);
  return {
    connection,
    queueConnection,
    keys,
    clock,
    journal,
    wakeups,
    records: new Records(reader, keys, scripts, journal),
    listings: new Listings(connection, keys),
    schedules: new Schedules(connection, keys, scripts),
    schemas: new Schemas(connection, keys),
    roster: new Roster(connection, keys, clock),
    liveTexts: new LiveTexts(connection, keys, scripts),
    checkDurability: () => connection.request(() => check.run()),
    prepareCommit: (change) => prepareCommit(scripts, keys, change),
    close() {
      connection.close();
      queueConnection.close();
      wakeups.close();
    },
  };
}
