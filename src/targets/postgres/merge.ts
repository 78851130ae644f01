import { parseType } from '../../core/define/column-types.js';
import type { Query } from '../../core/define/context.js';
import type { Merge } from '../../core/define/pipeline.js';
import { columnNames, type TableShape } from '../../core/define/table.js';
import { ident, idents } from '../../core/sql-text.js';
import { mergeChecks, selectNewest } from '../merge-rules.js';
import type { Failures, SpanWrite, Taken, Verdict } from '../phases/span-write.js';
import { rowChecks } from '../run-checks.js';
import {
  endsOf,
  inPartitions,
  inScope,
  placeAmong,
  relationOf,
  startsOf,
  type StoredColumn,
} from './catalog.js';
import { checkPartitions, countRows } from './check.js';
import { readDestination, unusable } from './destination.js';
import { additive, hashSum } from './fingerprint.js';
import { explaining } from './refusal.js';
import { scratchName, toScratch } from './scratch.js';
import { startsIn } from './starts.js';
import { summarize } from './summary.js';

const lockId = (name: string): string => `hashtextextended('tidemark.merge ' || ${name}, 0)`;

/** Keeps every merge into the table waiting until the transaction ends. */
export async function lockOutMerges({ name }: TableShape, query: Query): Promise<void> {
  await query(`select pg_advisory_xact_lock(${lockId('$1')})`, [name]);
}

/** Checks the rows in a temporary table, and then keeps each one that is newer than the table's. */
export function mergeSpan(table: TableShape, merge: Merge, write: SpanWrite): Promise<Verdict> {
  return explaining(table, write, async () => {
    const { query } = write.transaction;
    const failed = (failures: Failures): Verdict => ({ failures, written: new Map(), dropped: 0 });
    const destination = await readDestination(relationOf(table), query);
    const refused = unusable(table, destination, write);
    if (refused.size > 0) return failed(refused);

    const { relation, dropped } = await toScratch(table, destination.stored, write);
    const { failures, winners } = await checkRecords(table, merge, relation, write);
    if (failures.size > 0) return failed(failures);

    // Merges that could meet take turns from here on. So none deadlocks, and each knows whose rows it takes.
    await query(
      `select pg_advisory_xact_lock_shared(${lockId('$1')}), pg_advisory_xact_lock(${lockId('$1 || $2')})`,
      [table.name, inScope(write.scope)],
    );
    const taken = await upsert(table, merge, destination.stored, winners, write);
    const { summaries } = await summarize({ ...table, key: [] }, destination.stored, write, 0);
    const written = summaries.map(
      ({ key, rows, sum }) => [key, { rows, fingerprint: additive(sum) }] as const,
    );
    return { failures, written: new Map(written), dropped, taken };
  });
}

/** Judges each partition as if it were loaded alone. `winners` is a query for one row of each record. */
async function checkRecords(
  table: TableShape,
  merge: Merge,
  given: string,
  write: SpanWrite,
): Promise<{ failures: Failures; winners: string }> {
  const { partitions, checks, transaction } = write;
  const { by, newest } = merge;
  const irregular = await transaction.query(
    `select from ${given} group by ${idents(by)}
     having count(*) > 1 or count(${ident(newest)}) = 0 or num_nulls(${idents(by)}) > 0 limit 1`,
  );

  let newRows = given;
  let winners = `select * from ${given} order by ${idents(by)}`;
  if (irregular.length > 0) {
    const none = partitions.map(() => 0);
    const columns = columnNames(table);
    const unjudged = { ...write, checks: {} };
    const failures = await checkPartitions(
      table,
      given,
      unjudged,
      { current: none, previous: none },
      mergeChecks(merge, columns),
    );
    if (failures.size > 0) return { failures, winners };

    newRows = scratchName();
    const order = { record: idents(by), version: ident(newest), time: ident(table.partitionColumn) };
    const record = partitions.length > 1 ? `${order.record}, ${placeAmong(table, partitions)}` : order.record;
    await transaction.query(
      `create temporary table ${newRows} on commit drop as ${selectNewest(given, { ...order, record })}`,
    );
    winners = selectNewest(newRows, order);
  }

  const isKeyImplied = by.every((column) => table.key.includes(column));
  const ofRows = rowChecks({ key: isKeyImplied ? [] : table.key }, checks);
  if (ofRows.length === 0 && Object.keys(checks).length === 0) return { failures: new Map(), winners };
  const current = await countRows(table, newRows, write);
  const previous = await countRows(table, relationOf(table), write);
  // A merge deletes nothing, so few rows or none can do no harm.
  const harmless = { ...write, allowEmpty: true, checks: { ...checks, maxDrop: undefined } };
  return {
    failures: await checkPartitions(table, newRows, harmless, { current, previous }, ofRows),
    winners,
  };
}

/** Gives what it took from partitions other than the write's. One statement does both, so both see the same rows. */
async function upsert(
  table: TableShape,
  { by, newest }: Merge,
  stored: StoredColumn[],
  winners: string,
  { unit, partitions, scope, transaction }: SpanWrite,
): Promise<Taken[]> {
  const relation = relationOf(table);
  const time = ident(table.partitionColumn);
  const { base } = parseType(stored.find(({ name }) => name === table.partitionColumn)!.type);
  const columns = columnNames(table);
  const identity = [...new Set([...Object.keys(scope), ...by])];
  const changing = columns.filter((name) => !identity.includes(name));
  const of = (row: string, names: readonly string[]): string =>
    names.map((name) => `${row}.${ident(name)}`).join(', ');

  // A stored row with a null in either column loses.
  const end = `(${endsOf(partitions)}::${base}[])[width_bucket(excluded.${time}, ${startsOf(partitions)})]`;
  const wins = `(stored.${ident(newest)} > excluded.${ident(newest)}
    or stored.${ident(newest)} = excluded.${ident(newest)} and stored.${time} >= ${end}) is not true`;
  const { start, isStart, instantOf } = startsIn(table, stored, unit, partitions[0]!.start.zoneName);

  const taken = await transaction.query<{ start: string; rows: string; sum: string }>(
    `with "(winners)" as not materialized (${winners}),
     "(merged)" as (
       insert into ${relation} as stored (${idents(columns)}) overriding system value table "(winners)"
       on conflict (${idents(identity)}) do update set (${idents(changing)}) = row(${of('excluded', changing)})
       where ${wins} and record_image_ne(row(${of('stored', changing)}), row(${of('excluded', changing)}))
     )
     select extract(epoch from start) as start, rows, sum from (
       select ${start} as start, count(*) as rows, ${hashSum(table, stored, isStart)} as sum
       from ${relation} as stored
       where isfinite(${time}) and not ${inPartitions(table, partitions)} and ${inScope(scope)} and exists (
         select from "(winners)" as excluded where (${of('excluded', by)}) = (${of('stored', by)}) and ${wins})
       group by 1
     ) as taken`,
  );
  return taken.map(({ start, rows, sum }) => ({ start: instantOf(start), rows: Number(rows), sum }));
}
