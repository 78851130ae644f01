// DuckDB's own reader of JSON rounds decimals to doubles. So each line is parsed here, and its values go to
// DuckDB as the text that they were written in.
import { isSafeNumber, parse } from 'lossless-json';
import { elementOf, parseType, type ColumnType } from '../../core/define/column-types.js';
import { ExactNumber } from '../../core/define/exact-json.js';
import { describeError, PermanentError } from '../../core/errors.js';
import { isTextType, UNFIT } from '../../values/rule.js';
import { encodeValue, ruleFor } from '../../values/rules.js';
import { isStorable } from '../../values/text.js';
import type { Field } from '../layout.js';
import { pairColumns, withoutNearNames } from '../match-columns.js';
import { misfit, show, tooLong } from '../misfit.js';
import type { FileColumn, Format, Reading } from './scan.js';
import { decode, RowSpool, splitRows } from './text.js';

const LINE = /[^\n]*\n/gy;

/** Keys that no column takes are remembered only to be reported. */
const MOST_UNKNOWN = 100;

type Row = Record<string, unknown>;

function parseRow(line: string, place: string): Row {
  let row: unknown;
  try {
    row = parse(line, undefined, (digits) => new ExactNumber(digits));
  } catch (error) {
    throw new PermanentError(
      `${place}: Expected a whole JSON object on each line, got ${show(line)}: ${describeError(error)}`,
    );
  }
  if (typeof row === 'object' && row !== null && Object.getPrototypeOf(row) === Object.prototype)
    return row as Row;
  throw new PermanentError(`${place}: Expected a JSON object on each line, got ${show(line)}.`);
}

/** The text that the column's rule for files is to judge, or nothing if a value of this kind never fits. */
function textOf(value: unknown, type: ColumnType): string | undefined {
  if (type.isArray) {
    if (!Array.isArray(value)) return undefined;
    const elements = value.map((element) => (element === null ? null : textOf(element, elementOf(type))));
    return elements.includes(undefined) ? undefined : JSON.stringify(elements);
  }
  if (type.base === 'json' || type.base === 'jsonb') return encodeValue(value, type);
  if (typeof value === 'boolean') return String(value);
  if (typeof value === 'string')
    return isStorable(value) && (value || isTextType(type.base)) ? value : undefined;
  if (!(value instanceof ExactNumber) || ruleFor(type).fromTyped?.('BIGINT', type, {}) === UNFIT)
    return undefined;
  // In JSON, 1.000 and 1e3 can be read in just one way.
  const { digits } = value;
  return type.base.startsWith('int') && isSafeNumber(digits) ? String(Number(digits)) : digits;
}

/** Turns objects into lines of CSV with a cell for each field, and notes which keys they have. */
class RowEncoder {
  readonly columns = new Map<Field | string, FileColumn>();
  readonly #types: ColumnType[];
  #keys: string[] | undefined;
  #keyOf = new Map<Field, { name: string }>();

  constructor(private readonly reading: Reading) {
    this.#types = reading.fields.map(({ type }) => parseType(type));
  }

  encode(row: Row, place: string): string {
    const keys = Object.keys(row);
    if (keys.length !== this.#keys?.length || keys.some((key, index) => key !== this.#keys![index])) {
      this.#match(keys, place);
    }
    const cells = this.reading.fields.map((field, index) => {
      const key = this.#keyOf.get(field);
      const value = key ? row[key.name] : undefined;
      if (value == null) {
        if (field.nullable || field.filled !== undefined) return '';
        throw misfit(place, field, value);
      }
      const text = textOf(value, this.#types[index]!);
      if (text === undefined) throw misfit(place, field, value);
      return `"${text.replaceAll('"', '""')}"`;
    });
    return cells.join(',');
  }

  #match(keys: string[], place: string): void {
    const { fields, fieldFor } = this.reading;
    const named = withoutNearNames(
      keys.map((name) => ({ name })),
      fieldFor,
    );
    this.#keys = keys;
    this.#keyOf = pairColumns(place, named, fieldFor);
    for (const { name } of named) {
      const field = fieldFor(name);
      if (field) this.columns.set(field, this.#columnOf(name, fields.indexOf(field)));
      else if (this.columns.size < MOST_UNKNOWN)
        this.columns.set(name, { name, type: 'VARCHAR', expression: 'null' });
    }
  }

  #columnOf(name: string, index: number): FileColumn {
    const cell = `c${index}`;
    if (!this.#types[index]!.isArray) return { name, type: 'VARCHAR', expression: cell, untrimmed: cell };
    return { name, type: 'VARCHAR[]', expression: `from_json(${cell}, '["VARCHAR"]')` };
  }
}

export const scanNdjson: Format = async (files, reading) => {
  const spool = new RowSpool(reading.directory, ',');
  const encoder = new RowEncoder(reading);
  for (const file of files) {
    spool.begin(file.label);
    const text = decode(file, 'utf-8', 'JSON has to be saved in that encoding.');
    for await (const lines of splitRows(text, LINE, () => tooLong(spool.place))) {
      reading.signal.throwIfAborted();
      for (const line of lines.filter((line) => line.trim() !== '')) {
        const { place } = spool;
        spool.add(encoder.encode(parseRow(line, place), place));
      }
      await spool.flush();
    }
  }
  const dialect = `delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false`;
  const from = await spool.finish(reading.fields.length, dialect);
  return [{ files: spool.files, columns: [...encoder.columns.values()], from, explain: (error) => error }];
};
