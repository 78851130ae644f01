import { parseType } from '../../core/define/column-types.js';
import { PermanentError } from '../../core/errors.js';
import { subquery } from '../../core/sql-text.js';
import type { TableShape } from '../../core/define/table.js';
import type { PartitionWrite, Written } from '../../core/define/target.js';
import { quote } from '../../core/text.js';
import { repeats, runChecks } from '../run-checks.js';
import { inPartition, inScope, relationOf, storedColumns, type StoredColumn } from './catalog.js';
import { fingerprintOf } from './fingerprint.js';
import { insertRows } from './insert.js';
import { explained, isRefusal } from './refusal.js';

/** After deleting this many rows, free their space now: the next reload may come before autovacuum does. */
const VACUUM_AFTER_ROWS = 50_000;

/** The planner has no statistics on new rows, so past this size it is told that several cores are worth it. */
const PARALLEL_AFTER_BYTES = 32 * 1024 * 1024;

function setPlanner(value: string): string {
  return `select set_config(name, ${value}, true) from pg_settings
          where name in ('parallel_setup_cost', 'min_parallel_table_scan_size', 'min_parallel_index_scan_size')`;
}

/** Deletes, inserts and checks in the ledger's transaction. A plain write takes three statements. */
export async function replacePartition(table: TableShape, write: PartitionWrite): Promise<Written> {
  try {
    return await replace(table, write);
  } catch (error) {
    throw explained(table.name, error);
  }
}

async function replace(table: TableShape, write: PartitionWrite): Promise<Written> {
  const { transaction } = write;
  const relation = relationOf(table);
  const partitionRows = `${relation} where ${inPartition(table, write.partition)} and ${inScope(write.scope)}`;

  // The count sees the rows as they were when the statement began, and costs less than `returning`.
  const [before] = await transaction.query<{ rows: string; stored: StoredColumn[] }>(
    `with deleted as (delete from ${partitionRows})
     select count(*) as rows, ${storedColumns(relation)} as stored from ${partitionRows}`,
  );
  const { stored } = before!;
  const previousRowCount = Number(before!.rows);
  requireUsable(table, stored, write);
  const isLarge = (await insertRows(table, stored, write)) >= PARALLEL_AFTER_BYTES;

  const withNewRows = `with new_rows as not materialized (select * from ${partitionRows})`;
  if (isLarge) await transaction.query(setPlanner("'0'"));
  const [after] = await transaction.query<{ rows: string; fingerprint: string; repeats: boolean }>(
    `${withNewRows}
     select count(*) as rows, ${fingerprintOf(table, stored)} as fingerprint,
            ${table.key.length > 0 ? `exists (${repeats(table.key)})` : 'false'} as repeats
     from new_rows`,
  );
  if (isLarge) await transaction.query(setPlanner('reset_val'));
  const rowCount = Number(after!.rows);
  // The key needs a query of its own only to show what repeats.
  await runChecks(after!.repeats ? table : { ...table, key: [] }, write, {
    rowCount,
    previousRowCount,
    query: (text, values) =>
      transaction.query(`${withNewRows} select * from ${subquery(text)} as query`, values),
    isRefusal,
  });

  if (previousRowCount >= VACUUM_AFTER_ROWS) {
    // Truncating would lock readers out, and the next reload needs the space anyway.
    transaction.afterCommit((query) => query(`vacuum (skip_locked, truncate false) ${relation}`));
  }
  return { rows: rowCount, fingerprint: after!.fingerprint };
}

function requireUsable(table: TableShape, stored: StoredColumn[], { unit, partition }: PartitionWrite): void {
  const missing = table.columns.find(({ name }) => !stored.some((column) => column.name === name));
  if (missing) {
    throw new PermanentError(`${table.name} has no column ${quote(missing.name)}. Run 'tidemark deploy'.`);
  }
  const { type } = stored.find(({ name }) => name === table.partitionColumn)!;
  if (
    unit === 'hour' &&
    parseType(type).base === 'timestamp' &&
    partition.start.getPossibleOffsets().length > 1
  ) {
    throw new PermanentError(
      `${table.name}: The clock shows the hour ${partition.key} twice, and the partition column ` +
        `${quote(table.partitionColumn)} has no time zone to tell them apart. Make it a timestamptz.`,
    );
  }
}
