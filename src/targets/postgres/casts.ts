import { parseType } from '../../core/define/column-types.js';
import { PermanentError } from '../../core/errors.js';
import { ident } from '../../core/sql-text.js';
import type { Column } from '../../core/define/target.js';
import { quote } from '../../core/text.js';
import { INTEGER_BITS } from '../../sources/values.js';

const ZONELESS: readonly string[] = ['date', 'timestamp'];

/** Conditions, to be tried in order, under which casting `from` to the type of `to` wouldn't keep the value. */
export function changedByCast(table: string, from: Column, to: Column): string[] {
  const value = ident(from.name);
  const cast = `${value}::${to.type}`;
  const source = parseType(from.type);
  const { base, size, scale = 0, isArray } = parseType(to.type);
  const bases = [source.base, base];
  if (bases.includes('timestamptz') && bases.some((name) => ZONELESS.includes(name))) {
    throw new PermanentError(
      `${table}: column ${quote(to.name)} is ${to.type} and its values are ${from.type}, so the result would depend ` +
        "on the session's time zone. Give both the same type, or convert with AT TIME ZONE.",
    );
  }
  const differsFrom = (widest: string): string => {
    const wide = widest + (isArray ? '[]' : '');
    return `${cast}::${wide} <> ${value}::${wide}`;
  };
  // An out-of-range cast would fail without naming the row, so the range is tried first.
  const outside = (low: string, high: string): string[] =>
    isArray ? [] : [`not (${value}::numeric > ${low} and ${value}::numeric < ${high})`];
  const finite = outside("'-Infinity'", "'Infinity'");

  if (base === 'int2' || base === 'int4' || base === 'int8') {
    const limit = 2n ** BigInt(INTEGER_BITS[base] - 1);
    return from.type === to.type || source.base === 'bool'
      ? []
      : [...outside(`${-limit}.5`, `${limit - 1n}.5`), differsFrom('numeric')];
  }
  if (base === 'numeric') {
    if (size === undefined) return finite;
    return [...outside(`-1e${size - scale}`, `1e${size - scale}`), differsFrom('numeric')];
  }
  if (base === 'float4' || base === 'float8') {
    if (isArray || !(source.base in INTEGER_BITS)) return finite;
    return [`${cast}::float8::text::numeric <> ${value}`];
  }
  if (from.type === to.type) return [];
  if (base === 'varchar' && size !== undefined) return [differsFrom('text')];
  if (base === 'bpchar') return [differsFrom('bpchar')];
  if (base === 'date' || base === 'timestamp') return [differsFrom('timestamp')];
  return base === 'timestamptz' || base === 'time' ? [differsFrom(base)] : [];
}
