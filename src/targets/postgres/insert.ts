import { pipeline } from 'node:stream/promises';
import { isDeepStrictEqual } from 'node:util';
import { parseType } from '../../core/define/column-types.js';
import { PermanentError } from '../../core/errors.js';
import { ident, idents, subquery } from '../../core/sql-text.js';
import { partitionValue, type TableShape } from '../../core/define/table.js';
import type { Column, PartitionWrite, StagedRows } from '../../core/define/target.js';
import { didYouMean, quote } from '../../core/text.js';
import { misfit, stray } from '../../sources/misfit.js';
import { boundary, inPartition, inScope, literal, relationOf, storedColumns } from './catalog.js';
import { castOf, changedByCast } from './casts.js';

const HOLDING = 'pg_temp.tidemark_holding';

/** A condition that no row may meet, and the error for the first that does. */
interface Fault {
  column: string;
  when: string;
  error(place: string, value: string | null): Error;
}

/**
 * Inserts the new rows. Staged text was checked against the declared types, so it goes straight in if the table has
 * those. Anything else waits in a temporary table, where a value that the insert would change can still be found.
 * It gives the size of the text that was sent.
 */
export async function insertRows(
  table: TableShape,
  stored: Column[],
  write: PartitionWrite,
): Promise<number> {
  const { rows, transaction } = write;
  if (rows.format === 'sql') {
    await transaction.query(
      `create temporary table ${HOLDING} as select * from ${subquery(rows.text)} as query`,
      rows.values,
    );
    await insertHeld(table, stored, write);
    return 0;
  }
  const partitionType = stored.find(({ name }) => name === table.partitionColumn)!.type;
  // A date that is read as a timestamptz would be midnight in the session's zone.
  const needsInstant = write.unit !== 'hour' && parseType(partitionType).base === 'timestamptz';
  const hasOtherType = table.columns.some(({ name, type }) =>
    stored.some(
      (column) => column.name === name && !isDeepStrictEqual(parseType(column.type), parseType(type)),
    ),
  );
  if (!needsInstant && !hasOtherType) return copy(relationOf(table), rows, write);

  const columns = table.columns.map(({ name, type }) => `${ident(name)} ${type}`);
  await transaction.query(
    `create temporary table ${HOLDING} (${ident(table.partitionColumn)} ${partitionType}, ${columns.join(', ')})`,
  );
  const size = await copy(HOLDING, rows, write);
  await transaction.query(`alter table ${HOLDING} drop column ${ident(table.partitionColumn)}`);
  await insertHeld(table, stored, write);
  return size;
}

async function copy(
  relation: string,
  rows: StagedRows & { format: 'csv' },
  { transaction, signal }: PartitionWrite,
): Promise<number> {
  let size = 0;
  async function* measured(): AsyncGenerator<Uint8Array | string> {
    for await (const chunk of rows.open()) {
      size += chunk.length;
      yield chunk;
    }
  }
  const statement = `copy ${relation} (${idents(rows.columns)}) from stdin (format csv, encoding 'UTF8')`;
  await pipeline(measured, transaction.copy(statement), { signal });
  return size;
}

async function insertHeld(table: TableShape, stored: Column[], write: PartitionWrite): Promise<void> {
  const { query } = write.transaction;
  const [found] = await query<{ held: Column[] | null }>(`select ${storedColumns(HOLDING)} as held`);
  const held = found!.held ?? [];
  const values = valuesFor(table, stored, held, write);
  const faults = held.flatMap((column) => faultsOf(table, column, stored, write));
  if (faults.length > 0) {
    const first = (result: (fault: Fault, index: number) => string): string =>
      `case ${faults.map((fault, index) => `when ${fault.when} then ${result(fault, index)}`).join(' ')} end`;
    const [bad] = await query<{ row: string; fault: number; value: string | null }>(
      `select * from (
         select row_number() over () as row, ${first((_, index) => String(index))} as fault,
                ${first(({ column }) => `${ident(column)}::text`)} as value
         from ${HOLDING}
       ) as judged where fault is not null limit 1`,
    );
    if (bad) throw faults[bad.fault]!.error(`${table.name}: row ${bad.row}`, bad.value);
  }
  await query(
    `insert into ${relationOf(table)} (${idents([...values.keys()])}) overriding system value
     select ${[...values.values()].join(', ')} from ${HOLDING}`,
  );
  await query(`drop table ${HOLDING}`);
}

/** The expression that fills each column of the table. */
function valuesFor(
  table: TableShape,
  stored: Column[],
  held: Column[],
  write: PartitionWrite,
): Map<string, string> {
  const names = table.columns.map(({ name }) => name);
  const unknown = held.find(({ name }) => name !== table.partitionColumn && !names.includes(name));
  if (unknown) {
    const advice = didYouMean(unknown.name, names) || ' Rename it with AS, or leave it out.';
    throw new PermanentError(`${table.name}: The table has no column ${quote(unknown.name)}.${advice}`);
  }
  const values = table.columns.map(({ name, nullable }): [string, string] => {
    if (Object.hasOwn(write.scope, name)) return [name, literal(write.scope[name]!)];
    const given = held.find((column) => column.name === name);
    if (given)
      return [
        name,
        castOf(
          given,
          stored.find((column) => column.name === name)!,
        ),
      ];
    if (nullable) return [name, 'null'];
    throw new PermanentError(
      `${table.name}: Expected the query to have a column ${quote(name)}, which is required.`,
    );
  });
  return new Map([[table.partitionColumn, literal(boundary(write.partition.start))], ...values]);
}

function faultsOf(table: TableShape, held: Column, stored: Column[], write: PartitionWrite): Fault[] {
  const { partition, unit, scope } = write;
  const column = held.name;
  const confinedTo = (condition: string, expected: unknown): Fault[] => [
    {
      column,
      when: `(${condition}) is not true`,
      error: (place, value) => stray(place, column, expected, value),
    },
  ];
  if (column === table.partitionColumn) {
    return confinedTo(inPartition(table, partition), partitionValue(partition, unit));
  }
  if (Object.hasOwn(scope, column)) return confinedTo(inScope({ [column]: scope[column]! }), scope[column]);

  const declared = table.columns.find(({ name }) => name === column)!;
  const actual = stored.find(({ name }) => name === column)!;
  const conditions = [
    ...(declared.nullable && actual.nullable ? [] : [`${ident(column)} is null`]),
    ...changedByCast(table.name, held, actual),
  ];
  return conditions.map((when) => ({ column, when, error: (place, value) => misfit(place, actual, value) }));
}
