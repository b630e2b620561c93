import { z } from 'zod';
import { hasCode, KeeperError, quote } from '../domain/errors.ts';
import { parseStored } from './codec.ts';
import type { Connection } from './connection.ts';
import { formatKey, Keys } from './keys.ts';

/** Raise it, with a migration, whenever what is stored changes in a way that older code would misread. */
export const FORMAT = 1;

const PARTITIONS = { single: 16, cluster: 64 };

const versionSchema = z.object({ format: z.int().positive() });
const layoutSchema = z.object({ partitions: z.int().min(1).max(16_384) });

/** Reads how a namespace is laid out, and makes it if it is new. */
export async function openNamespace(connection: Connection, namespace: string): Promise<Keys> {
  const key = formatKey(namespace);
  const text = (await connection.request((redis) => redis.get(key))) ?? (await create(connection, key));
  const format = parseStored(versionSchema, text)?.format;
  if (format !== undefined && format > FORMAT) {
    throw new KeeperError(
      'newer_format',
      `Namespace ${quote(namespace)} is stored in format ${format}, and this turnkeeper reads format ${FORMAT}. ` +
        `Upgrade turnkeeper.`,
    );
  }
  const layout = parseStored(layoutSchema, text);
  if (format === undefined || !layout) {
    throw new KeeperError(
      'corrupt_record',
      `The key ${quote(key)} is not a turnkeeper format record. Restore it, or choose another namespace.`,
    );
  }
  return new Keys(namespace, layout.partitions);
}

async function create(connection: Connection, key: string): Promise<string> {
  const partitions = connection.redis.isCluster ? PARTITIONS.cluster : PARTITIONS.single;
  const ours = JSON.stringify({ format: FORMAT, partitions });
  try {
    return (await connection.request((redis) => redis.set(key, ours, 'NX', 'GET'))) ?? ours;
  } catch (error) {
    // A user who may only read can still open a namespace that is empty so far.
    if (hasCode(error, 'forbidden')) return ours;
    throw error;
  }
}

/** Asks with a write that cannot take place. */
export async function mayWrite(connection: Connection, namespace: string): Promise<boolean> {
  try {
    await connection.request((redis) => redis.set(`${formatKey(namespace)}:absent`, '', 'XX'));
    return true;
  } catch (error) {
    return !hasCode(error, 'forbidden');
  }
}
