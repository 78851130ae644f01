import type { ColumnType } from '../core/define/column-types.js';
import { duckText } from '../core/sql-text.js';
import { plural } from '../core/text.js';
import {
  adviceOnNumber,
  exactText,
  hasLostDigits,
  ifItHasItsDigits,
  isFloatType,
  isNumberType,
  isNumeral,
  isOutside,
  numeral,
} from './number.js';
import { after, asText, reversible, type Conversion, type Rule } from './rule.js';

/**
 * A double fits if rounding it takes away only noise, so 0.1 + 0.2 counts as 0.3. Noise is a relative error
 * this small, or what lies past the digits that a double is sure of.
 */
const NOISE = 1e-15;
const SURE_DIGITS = 15;

/** Of DuckDB's decimals. */
const WIDEST = 38;

function duckType({ size = Infinity, scale = 0 }: ColumnType): string | undefined {
  return size <= WIDEST && scale <= size ? `DECIMAL(${size},${scale})` : undefined;
}

/** Rounds a number as it is written, as the databases do. `toFixed` rounds its binary value. */
function round(value: number, scale: number): number {
  const [digits = '', exponent] = Math.abs(value).toExponential().replace('.', '').split('e');
  const kept = Number(exponent) + 1 + scale;
  if (!(kept >= 0 && kept < digits.length)) return value;
  const units = BigInt(digits.slice(0, kept)) + (digits[kept]! >= '5' ? 1n : 0n);
  return Math.sign(value) * Number(`${units}e-${scale}`);
}

function withoutNoise(value: number, scale: number): number {
  const rounded = round(value, scale);
  const isNoise =
    Math.abs(rounded - value) <= Math.abs(value) * NOISE ||
    rounded === Number(value.toPrecision(SURE_DIGITS));
  return isNoise ? rounded : value;
}

/** Whether a numeral has no more than `whole` digits before the point and `decimals` after it. */
function hasRoom(numeral: string, whole: number, decimals: number): boolean {
  const [, before = '', behind = '', exponent = 0] = /^[+-]?(\d*)\.?(\d*)(?:e(.*))?/i.exec(numeral)!;
  const digits = before + behind;
  const first = digits.search(/[1-9]/);
  const last = digits.search(/[1-9]0*$/);
  const point = before.length + Number(exponent);
  return first < 0 || (point - first <= whole && last + 1 - point <= decimals);
}

/** The same, in DuckDB. */
function hasRoomInFile(numeral: string, whole: number, decimals: number): string {
  const part = (pattern: string): string => `regexp_extract(${numeral}, ${duckText(pattern)}, 1)`;
  const digits = `replace(${part(String.raw`^[+-]?([\d.]*)`)}, '.', '')`;
  const point = `(length(${part(String.raw`^[+-]?(\d*)`)}) + coalesce(try_cast(${part('[eE](.*)')} as integer), 0))`;
  return `(trim(${digits}, '0') = '' or (length(rtrim(${digits}, '0')) - ${point} <= ${decimals}
    and ${point} - length(${digits}) + length(ltrim(${digits}, '0')) <= ${whole}))`;
}

function fromDouble(type: string, size: number): Conversion {
  // The direct cast is faster, but with more room it would write 0.07 as 0.070000000000000008.
  const isNarrow = size < SURE_DIGITS;
  const asDouble = (value: string): string => `${isNarrow ? value : asText(value)}::double`;
  return {
    value: (raw) => `try_cast(${isNarrow ? raw : asText(raw)} as ${type})`,
    fits: (raw, value) => `case when abs(${asDouble(value)} - ${raw}) <= abs(${raw}) * ${NOISE} then true
      else ${asDouble(value)} = try_cast(printf('%.${SURE_DIGITS - 1}e', ${raw}) as double) end`,
  };
}

export const decimal: Rule = {
  expected({ size, scale = 0 }) {
    if (size === undefined) {
      return 'a finite number (past 2^53, as an integer or a string, since floating point loses digits)';
    }
    return `a number with at most ${plural(size - scale, 'digit')} before the point and ${scale} after it`;
  },

  fromObject(value, { size, scale = 0 }) {
    const isRounded = typeof value === 'number' && size !== undefined;
    const text = exactText(isRounded ? withoutNoise(value, scale) : value);
    if (text === undefined || !isNumeral(text)) return undefined;
    return size === undefined || hasRoom(text, size - scale, scale) ? text : undefined;
  },

  fromText: ({ size, scale = 0 }, options) => ({
    value: (raw) => numeral(raw, options),
    fits: (_, value) => (size === undefined ? 'true' : hasRoomInFile(value, size - scale, scale)),
  }),

  fromTyped(from, to) {
    if (!isNumberType(from)) return undefined;
    const type = duckType(to);
    if (type === undefined || from === 'FLOAT') {
      return ifItHasItsDigits(from, after(asText, decimal.fromText(to, {})));
    }
    return from === 'DOUBLE' ? ifItHasItsDigits(from, fromDouble(type, to.size!)) : reversible(from, type);
  },

  fromQuery(query, { size, scale = 0 }) {
    const { value, cast, from } = query;
    const unfit = [isOutside(query, '-Infinity', 'Infinity'), ...hasLostDigits(query)];
    if (size === undefined) return unfit;
    const exact = `${value}${isFloatType(from) ? '::text' : ''}::numeric`;
    const isTooLarge = `abs(round(${exact}, ${scale})) >= 1e${size - scale}`;
    const isChanged =
      from === 'float8'
        ? `abs(${cast}::float8 - ${value}) > abs(${value}) * ${NOISE} and ${cast} <> ${value}::numeric`
        : `${cast} <> ${exact}`;
    return [...unfit, isTooLarge, isChanged];
  },

  usual({ size = 2 * WIDEST, scale = WIDEST }, { decimal: mark }) {
    if (size <= scale) return undefined;
    const decimals = scale > 0 && mark !== ',' ? String.raw`(\.\d{1,${Math.min(scale, WIDEST)}})?` : '';
    return String.raw`-?\d{1,${Math.min(size - scale, WIDEST)}}${decimals}`;
  },

  advice: (value, _, options) => adviceOnNumber(value, options),
  duckType,
};
