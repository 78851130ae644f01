import type { ColumnType } from '../core/define/column-types.js';
import type { CsvOptions } from '../core/define/rows.js';
import { duckTypeOf, type Conversion } from './conversion.js';
import { fromText } from './convert-text.js';
import { FLOAT_NOISE } from './values.js';

const NUMBER = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/;
const NESTED = /^(STRUCT|MAP|UNION|VARIANT)|\]$/;
const UNFIT: Conversion = { value: () => 'null::varchar', fits: () => 'false', isPlain: true };

/** A cast that is accepted if casting back gives what it started with. */
function reversible(from: string, to: string, also = 'true'): Conversion {
  return {
    value: (raw) => `try_cast(${raw} as ${to})`,
    fits: (raw, value) => `try_cast(${value} as ${from}) = ${raw} and ${also.replaceAll('$', () => value)}`,
    isPlain: true,
  };
}

function fromNumber(from: string, to: ColumnType, options: CsvOptions): Conversion {
  const type = duckTypeOf(to);
  const isFloat = from === 'DOUBLE' || from === 'FLOAT';
  if (to.base === 'float4' || to.base === 'float8') {
    if (from.includes('INT')) return reversible(from, type);
    return {
      value: (raw) => `try_cast(${from === 'FLOAT' ? `${raw}::varchar` : raw} as ${type})`,
      fits: (raw, value) =>
        `isfinite(${value}) and (${value} <> 0 or ${raw} = 0) and (${raw} % 1 <> 0 or ${value} = ${raw})`,
      isPlain: true,
    };
  }
  if (to.base !== 'numeric') return reversible(from, type);
  if (!type.startsWith('DECIMAL') || from === 'FLOAT') {
    const asText = fromText(to, options);
    return { ...asText, value: (raw) => asText.value(`${raw}::varchar`) };
  }
  if (!isFloat) return reversible(from, type);
  return {
    ...reversible(from, type),
    fits: (raw, value) => `abs(${value}::double - ${raw}) <= abs(${raw}) * ${FLOAT_NOISE}`,
  };
}

function fromTime(from: string, to: ColumnType): Conversion {
  // A wall time names no instant.
  if (to.base === 'timestamptz' && !from.includes('ZONE')) return UNFIT;
  const isPrecise = to.size === undefined ? '' : ` and epoch_us($) % ${10 ** Math.max(0, 6 - to.size)} = 0`;
  return reversible(from, duckTypeOf(to), `isfinite($)${isPrecise}`);
}

/** A list becomes PostgreSQL's text for an array, if each of its elements fits. */
function fromList(element: Conversion): Conversion {
  const each = (raw: string, result: string): string => `list_transform(${raw}, lambda item: ${result})`;
  const converted = element.value('item');
  const quoted = `coalesce('"' || regexp_replace((${converted})::varchar, '["\\\\]', '\\\\\\0', 'g') || '"', 'NULL')`;
  const fits = `item is null or coalesce(${element.fits('item', `(${converted})`)}, false)`;
  return {
    value: (raw) => `'{' || array_to_string(${each(raw, quoted)}, ',') || '}'`,
    fits: (raw) => `not list_contains(${each(raw, fits)}, false)`,
    isPlain: false,
  };
}

/** How DuckDB turns a file's values of type `from` into a column's, without changing any. */
export function conversion(from: string, to: ColumnType, options: CsvOptions): Conversion {
  const { base } = to;
  if (from === 'VARCHAR') return fromText(to, options);
  if (to.isArray) {
    return from.endsWith('[]')
      ? fromList(conversion(from.slice(0, -2), { ...to, isArray: false }, options))
      : UNFIT;
  }
  if (base === 'json' || base === 'jsonb') {
    return { value: (raw) => `to_json(${raw})::varchar`, fits: () => 'true', isPlain: false };
  }
  if (base === 'bytea') {
    return from === 'BLOB'
      ? { value: (raw) => `'\\x' || hex(${raw})`, fits: () => 'true', isPlain: true }
      : UNFIT;
  }
  if (NESTED.test(from)) return UNFIT;
  if (NUMBER.test(from) && /^(int|float|numeric|bool)/.test(base)) return fromNumber(from, to, options);
  if (/^(DATE|TIMESTAMP)/.test(from) && /^(date|timestamp)/.test(base)) return fromTime(from, to);
  if (from === 'BOOLEAN' && base === 'bool') return reversible(from, from);
  const asText = fromText(to, options);
  // Some writers leave strings unmarked, so that they arrive as bytes.
  return {
    ...asText,
    value: (raw) => asText.value(from === 'BLOB' ? `try(decode(${raw}))` : `${raw}::varchar`),
  };
}
