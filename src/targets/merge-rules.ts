import type { Merge } from '../core/define/pipeline.js';
import { idents } from '../core/sql-text.js';
import { nullCheck, type RowCheck } from './run-checks.js';

// PostgreSQL and DuckDB both read this SQL.

/** What a partition's rows must satisfy, as they came, for there to be one newest of each record. */
export function mergeChecks({ by, newest }: Merge, columns: readonly string[]): RowCheck[] {
  const version = idents([...by, newest]);
  return [
    ...by.map((column) => nullCheck('by', column)),
    nullCheck('newest', newest),
    {
      name: `that rows with the same ${[...by, newest].join(' and ')} are equal`,
      test: `select ${version}, count(*)::integer as "(rows)" from new_rows group by ${version}
             having count(distinct row(${idents(columns)})::text) > 1`,
    },
  ];
}

/** Selects the first row of each record in this order: the highest version, then the latest time. All three are SQL. */
export function selectNewest(from: string, order: { record: string; version: string; time: string }): string {
  const { record, version, time } = order;
  return `select distinct on (${record}) * from ${from} order by ${record}, ${version} desc, ${time} desc`;
}
