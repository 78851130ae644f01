import type { Period } from '../core/time/calendar.js';
import type { Db } from './database.js';

/** Rows that a merge has taken from a partition, and the sum of their hashes. */
export interface Loss extends Pick<Period, 'key'> {
  rows: number;
  sum: string;
}

/** Takes them off the ledger too, which makes the partition's dependents stale. It belongs in the merge's transaction. */
export async function recordLosses(db: Db, run: number, target: string, losses: Loss[]): Promise<void> {
  if (losses.length > 0)
    await db.query('select _tidemark.record_losses($1, $2, $3)', [run, target, JSON.stringify(losses)]);
}

/** The entries for rows that were adopted under the first schema. */
export function readEarlyAdoptions(
  db: Db,
  pipeline: string,
  target: string,
): Promise<{ member: string; key: string; fingerprint: string }[]> {
  return db.query(
    `select member, key, fingerprint from _tidemark.ledger
     where (pipeline, target, token) = ($1, $2, 0)
       and loaded_at < (select applied_at from _tidemark.migrations where version = 2)`,
    [pipeline, target],
  );
}
