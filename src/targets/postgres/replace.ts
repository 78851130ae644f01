import { parseType } from '../../core/define/column-types.js';
import { PermanentError } from '../../core/errors.js';
import { idents } from '../../core/sql-text.js';
import { columnNames, type TableShape } from '../../core/define/table.js';
import type { PartitionWrite, Written } from '../../core/define/target.js';
import { plural } from '../../core/text.js';
import type { SpanWrite, Verdict } from '../phases/span-write.js';
import { rowChecks } from '../run-checks.js';
import { relationOf, rowsIn } from './catalog.js';
import { byPlace, checkPartitions, selectCounts, type RowCounts } from './check.js';
import { copyRows } from './copy.js';
import { destinationOf, unusable, type Destination } from './destination.js';
import { hasSameType } from './differences.js';
import { digestOf } from './fingerprint.js';
import { deleting } from './move.js';
import { explaining } from './refusal.js';
import { toScratch } from './scratch.js';
import { summarize } from './summary.js';
import { awaitFreeSpace, VACUUM_AFTER_ROWS, vacuumAfterCommit } from './vacuum.js';

const total = (counts: RowCounts): number => counts.reduce((sum, count) => sum + count, 0);

/** Deletes, inserts and checks in the ledger's transaction. A plain write takes three statements, whatever its span. */
export function replaceSpan(table: TableShape, write: SpanWrite): Promise<Verdict> {
  return explaining(table, write, async () => {
    const relation = relationOf(table);
    const { destination, previous } = await deleteRows(table, write);
    const refused = unusable(table, destination, write);
    if (refused.size > 0) return { failures: refused, written: new Map(), dropped: 0 };

    const isLargeReload = total(previous) >= VACUUM_AFTER_ROWS;
    if (isLargeReload) await awaitFreeSpace(relation, write);
    const { size, dropped, count } = await insertRows(table, destination, write);
    const { summaries, mayRepeat } = await summarize(table, destination.stored, write, size);
    const current = summaries.map(({ rows }) => rows);
    if (count !== undefined && count !== total(current)) {
      throw new PermanentError(
        `${table.name}: Expected to see just the ${plural(count, 'row')} written, got ${total(current)}. ` +
          "The view's condition, or the table's policies, must let this role delete the old rows and select the new.",
      );
    }
    const checks = rowChecks({ key: mayRepeat ? table.key : [] }, write.checks);
    const failures = await checkPartitions(table, relation, write, { current, previous }, checks);

    if (isLargeReload) vacuumAfterCommit(relation, write);
    const written = summaries.map(
      ({ key, rows, sum }) => [key, { rows, fingerprint: digestOf(sum) }] as const,
    );
    return { failures, written: new Map(written), dropped };
  });
}

/** `Target.replace`, which the engine calls only through a target that wraps this one. */
export async function replacePartition(table: TableShape, write: PartitionWrite): Promise<Written> {
  const { unit, partition, scope, rows, checks, allowEmpty, transaction, signal } = write;
  const partitions = [partition];
  const routing = rows.givenType
    ? ({ span: partitions, isRequired: true, outside: 'fail' } as const)
    : undefined;
  const span = { unit, partitions, scope, routing, rows, checks, allowEmpty, transaction, signal };
  const { failures, written } = await replaceSpan(table, span);
  if (failures.size > 0) throw new PermanentError(failures.get(partition.key));
  return written.get(partition.key)!;
}

async function deleteRows(
  table: TableShape,
  write: SpanWrite,
): Promise<{ destination: Destination; previous: RowCounts }> {
  const relation = relationOf(table);
  // The count sees the rows as they were when the statement began, and costs less than `returning`.
  const [before] = await write.transaction.query<{
    destination: Destination;
    counts: { place: number; rows: number }[] | null;
  }>(
    `with ${deleting(rowsIn(table, relation, write), write.keepOn)}
     select ${destinationOf(relation)} as destination,
            (select json_agg(counts) from (${selectCounts(table, relation, write)}) as counts) as counts`,
  );
  const { destination, counts } = before!;
  return { destination, previous: byPlace(counts ?? [], write).map((found) => found?.rows ?? 0) };
}

interface Inserted {
  /** Of the text that was copied straight in. */
  size: number;
  dropped: number;
  /** Taken only where rows may go in and not show. */
  count: number | undefined;
}

/** Spooled text was checked against the declared types, so it goes straight in if the table has those. */
async function insertRows(
  table: TableShape,
  { stored, isFiltered }: Destination,
  write: SpanWrite,
): Promise<Inserted> {
  const { rows, unit, transaction } = write;
  if (rows.format === 'csv' && !isFiltered) {
    const { type } = stored.find(({ name }) => name === table.partitionColumn)!;
    // A date that is read as a timestamptz would be midnight in the session's zone.
    const fitsTime = rows.givenType
      ? rows.givenType === type
      : unit === 'hour' || parseType(type).base !== 'timestamptz';
    const fitsOthers = table.columns.every((declared) =>
      stored.some((column) => column.name === declared.name && hasSameType(column, declared)),
    );
    if (fitsTime && fitsOthers)
      return { size: await copyRows(relationOf(table), rows, write), dropped: 0, count: undefined };
  }

  const { relation, dropped } = await toScratch(table, stored, write);
  const columns = idents(columnNames(table));
  await transaction.query(
    `insert into ${relationOf(table)} (${columns}) overriding system value select * from ${relation}`,
  );
  if (!isFiltered) return { size: 0, dropped, count: undefined };
  const [sent] = await transaction.query<{ count: string }>(`select count(*) from ${relation}`);
  return { size: 0, dropped, count: Number(sent!.count) };
}
