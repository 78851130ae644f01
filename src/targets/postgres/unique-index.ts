import type { Query } from '../../core/define/context.js';
import { idents } from '../../core/sql-text.js';
import { plural, someOf } from '../../core/text.js';
import type { Survey } from './survey.js';

const SAMPLE = 5;

export function hasUniqueIndex({ indexes }: Survey, wanted: readonly string[]): boolean {
  return indexes.some(
    ({ columns, isUnique }) =>
      isUnique && columns.length === wanted.length && wanted.every((name) => columns.includes(name)),
  );
}

/** Names the rows that would prevent a unique index, if any would. */
export async function describeRepeats(
  relation: string,
  columns: readonly string[],
  query: Query,
): Promise<string | undefined> {
  const list = idents(columns);
  const repeated = await query<{ value: string; count: string; total: string }>(
    `select concat_ws(', ', ${list}) as value, count(*), count(*) over () as total from ${relation}
     where num_nulls(${list}) = 0 group by ${list} having count(*) > 1 order by 2 desc, 1 limit ${SAMPLE}`,
  );
  if (repeated.length === 0) return undefined;
  const samples = repeated.map(({ value, count }) => `(${value}) × ${count}`);
  return `has duplicates of ${plural(Number(repeated[0]!.total), 'value')} of (${columns.join(', ')}), such as ${someOf(samples)}`;
}
