import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBValue } from '@duckdb/node-api';
import { parseType } from '../core/define/column-types.js';
import type { Query } from '../core/define/context.js';
import { PermanentError } from '../core/errors.js';
import { duckText, ident } from '../core/sql-text.js';
import { partitionColumnOf, type TableShape } from '../core/define/table.js';
import type { Column, PartitionWrite } from '../core/define/target.js';
import { CSV_LIMITS, exactPath, openDuckDb } from '../sources/duckdb.js';
import { duckTypeOf } from '../values/rules.js';
import { runChecks, type Rules } from './run-checks.js';

/** Rows that have passed their checks, in DuckDB. */
export interface LocalRows {
  columns: Column[];
  rowCount: number;
  /** Runs a query in which `exact_rows` names them. A type that DuckDB lacks is text there. */
  query: Query;
}

export type LocalWrite = Rules & Pick<PartitionWrite, 'unit' | 'rows' | 'previous' | 'directory' | 'signal'>;

/** Checks a partition's rows on this machine, for a destination that has no transaction to check them in. */
export async function withCheckedRows<T>(
  table: TableShape,
  write: LocalWrite,
  use: (rows: LocalRows) => Promise<T>,
): Promise<T> {
  const { rows, signal } = write;
  if (rows.format === 'sql') {
    throw new PermanentError(
      `${table.name}: sql() runs inside PostgreSQL, so it can fill only a table there.`,
    );
  }
  const directory = await write.directory();
  const path = join(directory, `${randomUUID()}.csv`);
  await writeFile(path, rows.open(), { signal });

  const columns = [partitionColumnOf(table, write.unit), ...table.columns];
  const types = columns.map(({ name, type }) => `${duckText(name)}: '${duckTypeOf(parseType(type))}'`);
  const database = await openDuckDb(directory);
  const interrupt = (): void => database.connection.interrupt();
  signal.addEventListener('abort', interrupt);
  const query: Query = async <Row>(text: string, values: readonly unknown[] = []) =>
    (await database.connection.runAndReadAll(text, values as DuckDBValue[])).getRowObjectsJson() as Row[];
  try {
    await query(
      `create view exact_rows as from read_csv(${exactPath(path)}, auto_detect = false, header = false,
         quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false,
         ${CSV_LIMITS}, columns = {${types.join(', ')}})`,
    );
    await query(`create view new_rows as select ${columns.map(comparable).join(', ')} from exact_rows`);
    const [counted] = await query<{ rows: string }>('select count(*) as rows from exact_rows');
    const rowCount = Number(counted!.rows);
    const previousRowCount = write.previous?.rows ?? 0;
    await runChecks(table, write, { rowCount, previousRowCount, query, isRefusal: () => !signal.aborted });
    return await use({ columns, rowCount, query });
  } finally {
    signal.removeEventListener('abort', interrupt);
    database.close();
  }
}

/** A numeric too wide for DuckDB is kept as text, but a check has to do arithmetic on it. */
function comparable({ name, type }: Column): string {
  const parsed = parseType(type);
  const isWide = parsed.base === 'numeric' && !parsed.isArray && duckTypeOf(parsed) === 'VARCHAR';
  return isWide ? `${ident(name)}::decimal(38,12) as ${ident(name)}` : ident(name);
}
