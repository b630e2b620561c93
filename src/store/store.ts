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
import { Records } from './records.ts';
import { Roster } from './roster.ts';
import { Schedules } from './schedules.ts';
import { Schemas } from './schemas.ts';
import { Scripts } from './scripts.ts';
import { Wakeups } from './wakeups.ts';

export interface Store {
  connection: Connection;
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
  /** If so, what a read finds may not be durable yet. */
  waitsForReplicas: boolean;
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
}

export async function openStore({ redis, namespace, durability, logger }: StoreOptions): Promise<Store> {
  const connection = new Connection(redis, logger);
  const check = new DurabilityCheck(connection, durability);
  try {
    await connection
      .request(() => check.run())
      .catch(async (error: unknown) => {
        // A user who cannot write acknowledges nothing, so has nothing to lose.
        if (!hasCode(error, 'unsafe_redis') || (await mayWrite(connection, namespace))) throw error;
      });
    return assemble(connection, await openNamespace(connection, namespace), check);
  } catch (error) {
    connection.close();
    throw error;
  }
}

function assemble(connection: Connection, keys: Keys, check: DurabilityCheck): Store {
  const clock = new Clock(connection);
  const scripts = new Scripts(connection, keys, clock, check);
  const journal = new Journal(connection, keys);
  const wakeups = new Wakeups(connection, keys.wakeups);
  return {
    connection,
    keys,
    clock,
    journal,
    wakeups,
    records: new Records(connection, keys, scripts, journal),
    listings: new Listings(connection, keys),
    schedules: new Schedules(connection, keys, scripts),
    schemas: new Schemas(connection, keys),
    roster: new Roster(connection, keys, clock),
    liveTexts: new LiveTexts(connection, keys, scripts),
    waitsForReplicas: scripts.waitsForReplicas,
    checkDurability: () => connection.request(() => check.run()),
    prepareCommit: (change) => prepareCommit(scripts, keys, change),
    close() {
      connection.close();
      wakeups.close();
    },
  };
}
