import type { ColumnType } from '../core/define/column-types.js';
import type { CsvOptions } from '../core/define/rows.js';
import { duckTypeOf, type Conversion } from './conversion.js';
import { text } from './duckdb.js';

// DuckDB's own casts are too willing: they read 1.5 as 2, 0x10 as 16 and 01/02/03 as the year 1.
// So text has to match a pattern first.
const NUMBER = String.raw`[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?`;
const DAY = String.raw`\d{4}-\d\d?-\d\d?`;
const ZERO_OFFSET = String.raw`( ?(Z|UTC|[+-]00(:?00)?))?`;
const OFFSET = String.raw` ?(Z|UTC|[+-]\d\d(:?\d\d)?)`;

const matches = (value: string, pattern: string): string => `regexp_full_match(${value}, ${text(pattern)})`;
const replace = (value: string, pattern: string, by: string): string =>
  `regexp_replace(${value}, ${text(pattern)}, ${text(by)}, 'g')`;
const matching = (value: string, pattern: string): string =>
  `nullif(regexp_extract(${value}, ${text(`^(?:${pattern})$`)}), '')`;

export const trimmed = (raw: string): string => `trim(${raw}, ' \t\r\u00a0')`;

/** A number as programs write it, or null. */
function numeral(raw: string, { decimal }: CsvOptions): string {
  const value = trimmed(raw);
  if (decimal === undefined) return matching(value, NUMBER);
  const separator = `[${decimal === '.' ? ',' : '.'} '’\u00a0\u202f]`;
  const grouped = String.raw`[+-]?([1-9]\d{0,2}(${separator}\d{3})+|\d*)([${decimal}]\d*)?([eE][+-]?\d+)?`;
  return matching(`replace(${replace(matching(value, grouped), separator, '')}, ',', '.')`, NUMBER);
}

/** Whether a numeral has no more than `whole` digits before the point and `decimals` after it. */
function hasDigits(numeral: string, whole: number, decimals: number): string {
  const part = (pattern: string): string => `regexp_extract(${numeral}, ${text(pattern)}, 1)`;
  const digits = `replace(${part(String.raw`^[+-]?([\d.]*)`)}, '.', '')`;
  const point = `(length(${part(String.raw`^[+-]?(\d*)`)}) + coalesce(try_cast(${part('[eE](.*)')} as integer), 0))`;
  return `(trim(${digits}, '0') = '' or (length(rtrim(${digits}, '0')) - ${point} <= ${decimals}
    and ${point} - length(${digits}) + length(ltrim(${digits}, '0')) <= ${whole}))`;
}

function number(to: ColumnType, options: CsvOptions): Omit<Conversion, 'isPlain'> {
  const { base, size, scale = 0 } = to;
  const value = (raw: string): string => numeral(raw, options);
  if (base === 'numeric') {
    return {
      value,
      fits: (_, value) => (size === undefined ? 'true' : hasDigits(value, size - scale, scale)),
    };
  }
  const cast = (value: string): string => `try_cast(${value} as ${duckTypeOf(to)})`;
  if (base === 'float4' || base === 'float8') {
    const keepsWhole = (value: string): string =>
      `(not ${matches(value, String.raw`[+-]?\d{1,38}`)} or try_cast(${cast(value)} as hugeint) = try_cast(${value} as hugeint))`;
    return { value, fits: (_, value) => `isfinite(${cast(value)}) and ${keepsWhole(value)}` };
  }
  // With no decimal mark given, 1.000 may be a thousand. And a spreadsheet's 1.23E+15 has lost digits.
  const zeros = options.decimal ? String.raw`\.0*` : String.raw`\.(0{0,2}|0{4,})`;
  return { value: (raw) => cast(matching(value(raw), String.raw`[+-]?\d+(${zeros})?`)), fits: () => 'true' };
}

function withIsoDay(raw: string, { dateOrder }: CsvOptions): string {
  const yearFirst = replace(trimmed(raw), String.raw`^(\d{4})[/.](\d\d?)[/.]`, String.raw`\1-\2-`);
  if (dateOrder === undefined) return yearFirst;
  const iso = dateOrder === 'dmy' ? String.raw`\3-\2-\1` : String.raw`\3-\1-\2`;
  return replace(yearFirst, String.raw`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})`, iso);
}

function time(to: ColumnType, options: CsvOptions): (raw: string) => string {
  const clock = String.raw`\d\d?:\d\d(:\d\d(\.\d{0,${Math.min(to.size ?? 6, 6)}}0*)?)?`;
  const cast = (value: string, pattern: string): string =>
    `try_cast(${matching(value, pattern)} as ${duckTypeOf(to)})`;
  return (raw) => {
    if (to.base === 'time') return cast(trimmed(raw), clock);
    const value = withIsoDay(raw, options);
    if (to.base === 'date') return cast(value, String.raw`${DAY}([T ]0?0:00(:00(\.0*)?)?${ZERO_OFFSET})?`);
    // DuckDB reads an offset only after seconds, and only with no space before it.
    const whole = replace(
      replace(value, String.raw`([T ]\d\d?:\d\d)( ?[ZU+-])`, String.raw`\1:00\2`),
      ' ([Z+-])',
      '\\1',
    );
    if (to.base === 'timestamptz') return cast(whole, `${DAY}[T ]${clock}${OFFSET}`);
    const twelveHour = `try_strptime(${matching(value, `${DAY} .*[AaPp][Mm]`)}, ['%Y-%m-%d %I:%M %p', '%Y-%m-%d %I:%M:%S %p'])`;
    return `coalesce(${cast(whole, `${DAY}([T ]${clock}${ZERO_OFFSET})?`)}, ${twelveHour})`;
  };
}

/** Whether spaces around a value are part of it. */
export function isTextual({ base, isArray }: ColumnType): boolean {
  return !isArray && ['text', 'varchar', 'bpchar'].includes(base);
}

/** How DuckDB reads text as a column's type. What could be read in two ways doesn't fit. */
export function fromText(to: ColumnType, options: CsvOptions): Conversion {
  const base = to.isArray ? 'other' : to.base;
  if (/^(int\d|float|numeric)/.test(base)) return { ...number(to, options), isPlain: true };
  if (/^(date|time)/.test(base)) return { value: time(to, options), fits: () => 'true', isPlain: true };
  if (base === 'bool' || base === 'uuid') {
    return {
      value: (raw) => `try_cast(${trimmed(raw)} as ${duckTypeOf(to)})`,
      fits: () => 'true',
      isPlain: true,
    };
  }
  const fits = (_: string, value: string): string => {
    if (base === 'json' || base === 'jsonb') return `json_valid(${value})`;
    const isShort = isTextual(to) && to.size !== undefined ? ` and length(${value}) <= ${to.size}` : '';
    return `not contains(${value}, chr(0))${isShort}`;
  };
  return { value: (raw) => raw, fits, isPlain: false };
}

/** What to set so that a text that didn't fit does, if it looks as though something would help. */
export function adviceFor(value: string, { base }: ColumnType, { decimal, dateOrder }: CsvOptions): string {
  if (
    /^(int\d|float|numeric)/.test(base) &&
    !decimal &&
    /\d[,' \u00a0\u202f]\d|^[+-]?\d{1,3}(\.\d{3})+$/.test(value)
  ) {
    return " If the file has a decimal comma or thousands separators, set the decimal option to ',' or '.'.";
  }
  if (/^(date|timestamp)/.test(base) && /^\s*\d\d?[-/.]\d\d?[-/.]\d/.test(value)) {
    if (!/\d{4}/.test(value)) return ' Its year needs four digits.';
    return dateOrder
      ? ` It was read with dateOrder '${dateOrder}'.`
      : " Set the dateOrder option to 'dmy' or 'mdy' to say whether the day or the month comes first.";
  }
  if (/^(n\/?a|null|none|nan|\\N|-|#N\/A)$/i.test(value.trim()))
    return ' If it means null, list it in the nulls option.';
  return '';
}
