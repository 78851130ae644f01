import { DateTime } from 'luxon';
import type { ColumnType } from '../core/define/column-types.js';

/** Gives the text that PostgreSQL reads as exactly this value, or nothing if the column can't hold it. */
type Encode = (value: unknown, type: ColumnType) => string | undefined;

export const INTEGER_BITS = { int2: 16, int4: 32, int8: 64 } as const;

/** The relative error that a few operations leave in a double: 0.1 + 0.2 counts as 0.3. */
export const FLOAT_NOISE = 1e-15;

const DECIMAL = /^[+-]?(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,4}))?$/i;
const DAY = /^(\d{4})-(\d\d)-(\d\d)/;
const CLOCK = /^(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.(\d+))?)?(Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d){0,2})?$/;
const UUID = /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i;

const isStorable = (text: string): boolean => !/[\0\p{Surrogate}]/u.test(text);
const significant = (decimals = ''): number => decimals.replace(/0+$/, '').length;

/** A number past 2^53 has already lost digits. */
function isExact(value: unknown): value is number | bigint | string {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return typeof value === 'bigint' || typeof value === 'string';
}

const text: Encode = (value, { size = Infinity }) => {
  if (!isExact(value)) return undefined;
  const string = String(value);
  return isStorable(string) && (string.length <= size || [...string].length <= size) ? string : undefined;
};

const integer: Encode = (value, { base }) => {
  if (!isExact(value) || !/^[+-]?\d+$/.test(String(value))) return undefined;
  const whole = BigInt(value);
  return BigInt.asIntN(INTEGER_BITS[base as 'int8'], whole) === whole ? String(whole) : undefined;
};

const numeric: Encode = (value, { size, scale = 0 }) => {
  if (!isExact(value)) return undefined;
  if (typeof value === 'number' && size !== undefined) {
    const rounded = Number(value.toFixed(Math.min(scale, 100)));
    if (Math.abs(rounded - value) <= Math.abs(value) * FLOAT_NOISE) value = rounded;
  }
  const [written, whole = '', decimals = '', exponent = 0] = DECIMAL.exec(String(value)) ?? [];
  const digits = whole + decimals;
  const first = digits.search(/[1-9]/);
  if (size === undefined || first < 0) return written;
  const point = whole.length + Number(exponent);
  return point - first <= size - scale && significant(digits) - point <= scale ? written : undefined;
};

const float: Encode = (value, { base }) => {
  const isNumeral = (typeof value === 'string' || typeof value === 'bigint') && DECIMAL.test(String(value));
  if (typeof value !== 'number' && !isNumeral) return undefined;
  const stored = base === 'float4' ? Math.fround(Number(value)) : Number(value);
  if (!Number.isFinite(stored) || (stored === 0 && Number(value) !== 0)) return undefined;
  const isWhole = isExact(value) && /^[+-]?\d+$/.test(String(value));
  return isWhole && BigInt(stored) !== BigInt(value) ? undefined : String(value);
};

function isoText(value: unknown, includeOffset: boolean): string {
  if (value instanceof Date) return value.toJSON() ?? '';
  if (DateTime.isDateTime(value)) return value.toISO({ includeOffset }) ?? '';
  return typeof value === 'string' ? value : '';
}

function startsWithRealDay(iso: string): boolean {
  const [year = 0, month = 0, day = 0] = DAY.exec(iso)?.slice(1).map(Number) ?? [];
  return year > 0 && new Date(Date.UTC(2000 + (year % 400), month - 1, day)).getUTCMonth() === month - 1;
}

/** PostgreSQL would round extra decimals, drop an unwanted offset, and guess a missing one. */
function isClock(clock: string, { base, size = 6 }: ColumnType): boolean {
  const [matched, decimals, offset] = CLOCK.exec(clock) ?? [];
  if (matched === undefined || significant(decimals) > size) return false;
  return base === 'timestamptz' ? offset !== undefined : !/[1-9]/.test(offset ?? '');
}

const date: Encode = (value) => {
  const iso = isoText(value, false);
  const isMidnight = /^([T ]00:00(:00(\.0+)?)?(Z|\+00(:?00)?)?)?$/.test(iso.slice(10));
  return startsWithRealDay(iso) && isMidnight ? iso.slice(0, 10) : undefined;
};

const timestamp: Encode = (value, type) => {
  const iso = isoText(value, type.base === 'timestamptz');
  const clock = iso.length === 10 ? '00:00' : /^[T ](.*)$/.exec(iso.slice(10))?.[1];
  // Only PostgreSQL takes a time without seconds.
  return startsWithRealDay(iso) && isClock(clock ?? '', type)
    ? iso.replace(/^.{16}(?!:)/, '$&:00')
    : undefined;
};

/** What `JSON.stringify` would turn into null or `{}`, and what `jsonb` refuses. */
function isLostInJson(key: string, value: unknown): boolean {
  if (!isStorable(key) || (typeof value === 'string' && !isStorable(value))) return true;
  if (typeof value === 'number') return !Number.isFinite(value);
  if (value instanceof Date || DateTime.isDateTime(value)) return isoText(value, true) === '';
  return value instanceof Map || value instanceof Set || ['function', 'symbol'].includes(typeof value);
}

const json: Encode = (value) => {
  try {
    return JSON.stringify(value, function (this: Record<string, unknown>, key, converted: unknown) {
      if (isLostInJson(key, this[key])) throw new TypeError('Not JSON');
      return converted;
    });
  } catch {
    return undefined;
  }
};

const ENCODERS: Partial<Record<ColumnType['base'], Encode>> = {
  int2: integer,
  int4: integer,
  int8: integer,
  numeric,
  float4: float,
  float8: float,
  date,
  timestamp,
  timestamptz: timestamp,
  json,
  jsonb: json,
  text,
  varchar: text,
  bpchar: text,
  bool: (value) => (typeof value === 'boolean' ? String(value) : undefined),
  time: (value, type) => (typeof value === 'string' && isClock(value, type) ? value : undefined),
  uuid: (value) => (typeof value === 'string' && UUID.test(value) ? value : undefined),
  bytea: (value) => (value instanceof Uint8Array ? `\\x${Buffer.from(value).toString('hex')}` : undefined),
};

const checkedByPostgres: Encode = (value) =>
  typeof value === 'string' && isStorable(value) ? value : undefined;

export const encodeValue: Encode = (value, type) => {
  const encode = ENCODERS[type.base] ?? checkedByPostgres;
  if (!type.isArray) return encode(value, type);
  if (!Array.isArray(value)) return undefined;
  const elements = Array.from(value, (element) => {
    if (element == null) return 'NULL';
    const encoded = encode(element, type);
    return encoded === undefined ? undefined : `"${encoded.replace(/["\\]/g, '\\$&')}"`;
  });
  return elements.includes(undefined) ? undefined : `{${elements.join(',')}}`;
};
