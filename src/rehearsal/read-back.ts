import pg from 'pg';
import { elementOf, parseType, type ColumnType } from '../core/define/column-types.js';
import { ident } from '../core/sql-text.js';
import type { LocalRows } from '../targets/local-rows.js';

const TEXT_ARRAY = 1009;

function decode(text: string | null, type: ColumnType): unknown {
  if (text === null) return null;
  const { base } = type;
  if (type.isArray) {
    const elementsOf = pg.types.getTypeParser(TEXT_ARRAY as number) as (text: string) => (string | null)[];
    return elementsOf(text).map((element) => decode(element, elementOf(type)));
  }
  if (base === 'int2' || base === 'int4' || base === 'float4' || base === 'float8') return Number(text);
  if (base === 'bool' || base === 'json' || base === 'jsonb') return JSON.parse(text);
  return base === 'bytea' ? Buffer.from(text.slice(2), 'hex') : text;
}

/** The rows as a step's `query` would give them after the write. */
export async function readBack(
  { columns, query }: LocalRows,
  limit?: number,
): Promise<Record<string, unknown>[]> {
  const types = columns.map(({ type }) => parseType(type));
  const rows = await query<{ cells: (string | null)[] }>(
    `select [${columns.map(({ name }) => `${ident(name)}::varchar`).join(', ')}] as cells from exact_rows limit ${limit ?? 'all'}`,
  );
  return rows.map(({ cells }) =>
    Object.fromEntries(columns.map(({ name }, index) => [name, decode(cells[index]!, types[index]!)])),
  );
}
