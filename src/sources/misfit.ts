import { inspect } from 'node:util';
import { DateTime } from 'luxon';
import { parseType, type ColumnType } from '../core/define/column-types.js';
import { PermanentError } from '../core/errors.js';
import type { Column } from '../core/define/target.js';
import { plural, quote, truncate } from '../core/text.js';

const CLEAN = 'with no NUL or lone surrogate';

function expectation({ base, size, scale = 0 }: ColumnType): string {
  const seconds = `at most ${plural(size ?? 6, 'decimal')}`;
  const expected: Partial<Record<ColumnType['base'], string>> = {
    int2: 'a whole number from -32768 to 32767',
    int4: 'a whole number from -2147483648 to 2147483647',
    int8: 'a whole number of 64 bits (past 2^53, as a bigint or a string)',
    numeric:
      size === undefined
        ? 'a finite number (past 2^53, as a bigint or a string)'
        : `a number with at most ${plural(size - scale, 'digit')} before the point and ${scale} after it`,
    float4: 'a finite number that 32 bits can hold',
    float8: 'a finite number that 64 bits can hold',
    bool: 'true or false',
    date: 'a date such as 2025-01-31, with no time of day',
    timestamp: `a time such as 2025-01-31 07:00:00, with no offset and ${seconds}`,
    timestamptz: `an instant such as 2025-01-31T07:00:00Z, with an offset and ${seconds}`,
    time: `a time of day such as 07:00:00, with ${seconds}`,
    uuid: 'a UUID',
    json: 'a value that JSON keeps as it is',
    jsonb: 'a value that JSON keeps as it is',
    bytea: 'bytes',
  };
  return (
    expected[base] ?? `text ${size === undefined ? '' : `of at most ${plural(size, 'character')} `}${CLEAN}`
  );
}

/** Any value on one line, with control characters escaped. */
export function show(value: unknown): string {
  const plain = DateTime.isDateTime(value) ? value.toString() : value;
  return truncate(inspect(plain, { breakLength: Infinity, compact: true, maxStringLength: 80 }), 200);
}

/** The error for a value that its column can't hold as it is. `place` names the row. */
export function misfit(place: string, column: Column, value: unknown, advice = ''): PermanentError {
  const type = parseType(column.type);
  const problem =
    value == null
      ? `Expected a value, got ${value === null ? 'null' : 'none'}. If it may be absent, declare it '${column.type}?'.`
      : `Expected ${type.isArray ? 'an array, each element ' : ''}${expectation(type)}, got ${show(value)}.`;
  return new PermanentError(`${place}, column ${quote(column.name)} (${column.type}): ${problem}${advice}`);
}

/** The error for a row that belongs to another partition or scope than the one being written. */
export function stray(place: string, column: string, expected: unknown, value: unknown): PermanentError {
  return new PermanentError(
    `${place}, column ${quote(column)}: Expected ${show(expected)}, which this write is confined to, got ${show(value)}. ` +
      'Filter the rows, or leave the column out and the engine fills it.',
  );
}
