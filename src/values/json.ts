import { DateTime } from 'luxon';
import { ExactNumber } from '../core/define/exact-json.js';
import { duckText } from '../core/sql-text.js';
import { replace } from './duck-sql.js';
import { hasItsDigits, hasLostDigits, ifItHasItsDigits } from './number.js';
import { after, asText, provided, type Conversion, type Rule } from './rule.js';
import { isStorable } from './text.js';

/** What `JSON.stringify` would turn into null or `{}`, what has lost digits, and what `jsonb` refuses. */
function isLost(key: string, value: unknown): boolean {
  if (!isStorable(key) || (typeof value === 'string' && !isStorable(value))) return true;
  if (typeof value === 'number') return !hasItsDigits(value);
  if (value instanceof Date) return Number.isNaN(value.getTime());
  if (DateTime.isDateTime(value)) return !value.isValid;
  return value instanceof Map || value instanceof Set || ['function', 'symbol'].includes(typeof value);
}

/** `JSON.stringify` can't write digits as they are. They go as a string after a NUL, which no true string has. */
function stringify(value: unknown): string {
  const marked = JSON.stringify(value, function (this: Record<string, unknown>, key, converted: unknown) {
    const original = this[key];
    if (typeof original === 'bigint' || original instanceof ExactNumber) return `\0${original.toString()}`;
    if (isLost(key, original) || isLost(key, converted)) throw new TypeError('Not JSON');
    return converted;
  });
  return marked.replace(/"\\u0000([^"]*)"/g, '$1');
}

/** The first number in a value, at any depth, that is too large to have kept its digits. */
export function numberWithLostDigits(value: unknown, seen = new Set<unknown>()): number | undefined {
  if (typeof value === 'number') return Number.isFinite(value) && !hasItsDigits(value) ? value : undefined;
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value) || seen.has(value))
    return undefined;
  seen.add(value);
  for (const part of Object.values(value)) {
    const lost = numberWithLostDigits(part, seen);
    if (lost !== undefined) return lost;
  }
  return undefined;
}

const finds = (value: string, pattern: string): string => `regexp_matches(${value}, ${duckText(pattern)})`;

/** DuckDB also takes NaN, infinities, a trailing comma and NUL for JSON. */
const FROM_TEXT: Conversion = {
  value: (raw) => raw,
  fits: (_, value) => `json_valid(${value})
    and not ${finds(replace(value, String.raw`"([^"\\]|\\.)*"`, '""'), String.raw`(?i)nan|inf|,\s*[\]}]`)}
    and not ${finds(value, String.raw`(^|[^\\])(\\\\)*\\u0000`)}`,
  needsQuotes: true,
};

export const json: Rule = {
  expected: () => 'a value that JSON keeps as it is',

  fromObject(value) {
    try {
      return stringify(value);
    } catch {
      return undefined;
    }
  },

  fromText: () => FROM_TEXT,

  fromTyped(from) {
    if (from === 'JSON') return after(asText, FROM_TEXT);
    const toJson = (raw: string): string => `to_json(${raw})::varchar`;
    const conversion = ifItHasItsDigits(from, { ...FROM_TEXT, value: toJson });
    // JSON has no bytes, and DuckDB writes those that aren't plain text in a notation of its own.
    const isPlainText = (raw: string): string => String.raw`not contains(${toJson(raw)}, '\\x')`;
    return /\bBLOB\b/.test(from) ? provided(isPlainText, conversion) : conversion;
  },

  fromQuery: hasLostDigits,
  duckType: () => 'JSON',
};
