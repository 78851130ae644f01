// Whether a value fits its column is decided here, for objects, files and queries alike.
import type { ColumnType } from '../core/define/column-types.js';
import type { ValueOptions } from '../core/define/rows.js';
import { arrayOf } from './array.js';
import { decimal } from './decimal.js';
import { float } from './float.js';
import { integer } from './integer.js';
import { json } from './json.js';
import { address, boolean, bytes, checkedByPostgres, interval, uuid } from './others.js';
import { fromTypedFile, type Conversion, type Rule } from './rule.js';
import { text } from './text.js';
import { date, instant, timeOfDay, wallTime } from './time.js';

const RULES: Record<ColumnType['base'], Rule> = {
  text,
  varchar: text,
  bpchar: text,
  int2: integer(16, 'SMALLINT'),
  int4: integer(32, 'INTEGER'),
  int8: integer(64, 'BIGINT'),
  numeric: decimal,
  float4: float(32, 'FLOAT'),
  float8: float(64, 'DOUBLE'),
  bool: boolean,
  date,
  timestamp: wallTime,
  timestamptz: instant,
  time: timeOfDay,
  uuid,
  json,
  jsonb: json,
  bytea: bytes,
  interval,
  inet: address('an IP address'),
  cidr: address('a network such as 10.0.0.0/8'),
  macaddr: address('a MAC address'),
  xml: checkedByPostgres,
  other: checkedByPostgres,
};

const ARRAY = arrayOf(({ base }) => RULES[base]);

export function ruleFor({ base, isArray }: ColumnType): Rule {
  return isArray ? ARRAY : RULES[base];
}

/** The text that PostgreSQL reads as exactly this value, or nothing if the column can't hold it. */
export function encodeValue(value: unknown, type: ColumnType): string | undefined {
  return ruleFor(type).fromObject(value, type);
}

/** How DuckDB turns a file's values of its type `from` into a column's, without changing any. */
export function conversion(from: string, to: ColumnType, options: ValueOptions): Conversion {
  return fromTypedFile(ruleFor(to), from, to, options);
}

/** The DuckDB type that holds a column's values exactly: text, if no other does. */
export function duckTypeOf(type: ColumnType): string {
  return ruleFor(type).duckType?.(type) ?? 'VARCHAR';
}
