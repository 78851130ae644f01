import { parseType } from '../../core/column-types.js';
import { ident } from '../../core/sql-text.js';
import type { TableShape } from '../../core/table.js';
import type { StoredColumn } from './catalog.js';

const WELL_HASHED = new Set(
  'text varchar bpchar int2 int4 float4 float8 bool date time timestamp timestamptz uuid bytea'.split(' '),
);

/** Expressions that are null when the column is, and whose hashes tell its values apart under any settings. */
function hashable({ name, type, send }: StoredColumn): string {
  const column = ident(name);
  const { base, isArray } = parseType(type);
  if (!isArray && WELL_HASHED.has(base)) return column;
  // A numeric's hash ignores its sign, and a bigint's folds its halves together.
  if (!isArray && base === 'numeric') return `${column}, ${column} < 0`;
  if (!isArray && base === 'int8') return `${column}, ${column} >> 32`;
  return send === '-' ? `${column}::text` : `${send}(${column})`;
}

/**
 * An aggregate over the declared columns that ignores the order of rows.
 *
 * A record's hash is linear in its fields' hashes, so it is hashed again: otherwise two rows could swap a value
 * unseen. Leading nulls leave it as it is, so the newest column goes first, and adding one changes nothing.
 */
export function fingerprintOf(table: TableShape, stored: StoredColumn[]): string {
  const declared = new Set(table.columns.map(({ name }) => name));
  const fields = stored.filter(({ name }) => declared.has(name)).map(hashable);
  const rowHash = `hashint8extended(hash_record_extended(row(${fields.reverse().join(', ')}), 7), 7)`;
  return `md5(coalesce(sum(${rowHash}), 0)::text)`;
}
