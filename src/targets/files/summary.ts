import type { Query } from '../../core/define/context.js';
import type { TableShape } from '../../core/define/table.js';
import type { Written } from '../../core/define/target.js';
import { duckText, ident } from '../../core/sql-text.js';
import { exactPath } from '../../sources/duckdb.js';

/** Makes `stored_rows` name the rows of these files, and gives the declared columns that they have. */
export async function openFiles({ columns }: TableShape, paths: string[], query: Query): Promise<string[]> {
  await query(
    `create or replace view stored_rows as
     from read_parquet([${paths.map(exactPath).join(', ')}], hive_partitioning = false, union_by_name = true)`,
  );
  const described = await query<{ column_name: string }>('describe stored_rows');
  const stored = new Set(described.map(({ column_name: name }) => name.toLowerCase()));
  return columns.map(({ name }) => name).filter((name) => stored.has(name.toLowerCase()));
}

/** The fingerprint ignores the order of rows and columns. Nulls count for nothing, so adding a column leaves it. */
export async function summarize(columns: string[], query: Query): Promise<Written> {
  const cells = columns.toSorted().map((name) => `${duckText(`\0${name}\0`)} || ${ident(name)}::varchar`);
  const [summary] = await query<{ rows: string; fingerprint: string }>(
    `select count(*) as rows,
            md5(coalesce(sum(md5_number_lower(concat(${["''", ...cells].join(', ')}))), 0)::varchar) as fingerprint
     from stored_rows`,
  );
  return { rows: Number(summary!.rows), fingerprint: summary!.fingerprint };
}
