import type { ColumnType } from '../core/define/column-types.js';

/** DuckDB expressions that turn a file's value into a column's. */
export interface Conversion {
  /** Something whose text PostgreSQL reads as the value, or null if there is none. */
  value(raw: string): string;
  /** Whether `value` says just what `raw` does, and the column can hold it. */
  fits(raw: string, value: string): string;
  /** Whether its text is safe in CSV without quotes. */
  isPlain: boolean;
}

const DUCK_TYPES: Partial<Record<ColumnType['base'], string>> = {
  int2: 'SMALLINT',
  int4: 'INTEGER',
  int8: 'BIGINT',
  float4: 'FLOAT',
  float8: 'DOUBLE',
  bool: 'BOOLEAN',
  date: 'DATE',
  timestamp: 'TIMESTAMP',
  timestamptz: 'TIMESTAMPTZ',
  time: 'TIME',
  uuid: 'UUID',
  json: 'JSON',
  jsonb: 'JSON',
};

const WIDEST_DECIMAL = 38;

/** The DuckDB type that holds a column's values exactly: text, if no other does. */
export function duckTypeOf({ base, size = Infinity, scale = 0, isArray }: ColumnType): string {
  if (isArray) return 'VARCHAR';
  if (base === 'numeric' && size <= WIDEST_DECIMAL && scale <= size) return `DECIMAL(${size},${scale})`;
  return DUCK_TYPES[base] ?? 'VARCHAR';
}
