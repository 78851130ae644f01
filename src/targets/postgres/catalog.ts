import type { Partition } from '../../core/time/calendar.js';
import { ident } from '../../core/sql-text.js';
import type { TableShape } from '../../core/define/table.js';
import type { Column, Scope } from '../../core/define/target.js';

/** A column as the database has it, which in an existing table may not be as it was declared. */
export interface StoredColumn extends Column {
  /** Whether the database fills it when an insert leaves it out. */
  hasDefault: boolean;
  /** The function that gives a value's binary form, or `-`. */
  send: string;
}

export function relationOf({ name }: Pick<TableShape, 'name'>): string {
  return name.split('.').map(ident).join('.');
}

/** A constant that takes the type of what it meets, and reads the same under any server setting. */
export function literal(value: string | number | boolean): string {
  return `E'${String(value).replace(/['\\]/g, '$&$&')}'`;
}

/** An expression for a relation's `StoredColumn[]`, oldest first: null if it doesn't exist. It takes no lock. */
export function storedColumns(relation: string): string {
  return `(
    select json_agg(json_build_object(
      'name', attname,
      'type', case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end,
      'nullable', not attnotnull,
      'hasDefault', atthasdef or attidentity <> '' or typdefault is not null,
      'send', typsend
    ) order by attnum)
    from pg_attribute join pg_type on pg_type.oid = atttypid
    where attrelid = to_regclass(${literal(relation)}) and attnum > 0 and not attisdropped
  )`;
}

/** A `date`, a `timestamp` and a `timestamptz` each take from this text the part that they can hold. */
export function boundary(instant: Partition['start']): string {
  return instant.toISO({ suppressMilliseconds: true });
}

export function inScope(scope: Scope): string {
  const conditions = Object.entries(scope).map(([column, value]) => `${ident(column)} = ${literal(value)}`);
  return conditions.join(' and ') || 'true';
}

/** A range, since the partition column of an existing table may hold any time within the partition. */
export function inPartition({ partitionColumn }: TableShape, { start, end }: Partition): string {
  const column = ident(partitionColumn);
  return `${column} >= ${literal(boundary(start))} and ${column} < ${literal(boundary(end))}`;
}
