import type { Written } from '../core/define/target.js';
import type { Db } from './database.js';

/** What the ledger says that each table holds for these partitions. */
export function readLoads(
  db: Db,
  pipeline: string,
  member: string,
  keys: string[],
): Promise<(Written & { key: string; target: string })[]> {
  return db.query(
    `select key, target, row_count as rows, fingerprint from _tidemark.ledger
     where pipeline = $1 and member = $2 and key = any ($3) and target <> ''`,
    [pipeline, member, keys],
  );
}
