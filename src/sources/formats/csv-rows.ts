// Cuts CSV into rows. DuckDB takes neither a mix of line ends nor blank rows unless it is told to be lenient,
// and then it also drops what it can't read.
import { parseType } from '../../core/define/column-types.js';
import type { CsvOptions } from '../../core/define/rows.js';
import { PermanentError } from '../../core/errors.js';
import { isTextType } from '../../values/rule.js';
import { tooLong } from '../misfit.js';
import type { Header } from './csv-header.js';
import type { Reading } from './scan.js';
import { splitRows, type RowSpool } from './text.js';

const LINE_END = String.raw`(?:\r?\n|\r(?=[^\n]))`;

const QUOTE_ADVICE = String.raw`If quotes mean nothing in this file, set quote: false. If it writes them as \", set escape: '\\'.`;

const inPattern = (character: string): string =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** As in DuckDB, a quote opens a field only at its start or after one space. */
function rowPattern({ delimiter }: Header, { quote = true, escape = '"' }: CsvOptions): RegExp {
  if (!quote) return new RegExp(String.raw`[^\r\n]*${LINE_END}`, 'gy');
  const between = inPattern(delimiter);
  const [before, behind] = delimiter === ' ' ? ['', ''] : [' ?', ' *'];
  const inside = escape === '"' ? '[^"]*(?:""[^"]*)*' : String.raw`[^"\\]*(?:\\[^][^"\\]*)*`;
  const field = String.raw`(?:${before}"${inside}"${behind}|(?!${before}")[^${between}\r\n]*)`;
  return new RegExp(String.raw`(?:[^"\r\n]*|(?:${field}${between})*${field})${LINE_END}`, 'gy');
}

export function isTextual(type: string): boolean {
  const { base, isArray } = parseType(type);
  return !isArray && isTextType(base);
}

/** Spreadsheets leave blank rows in their files, but a row of nulls is written in the same way. */
function isKept(
  row: string,
  { delimiter, names }: Header,
  { options, fieldFor }: Reading,
  place: string,
): boolean {
  const cells = row.split(delimiter);
  if (cells.length !== names.length || options.blankRows === 'skip') return false;
  if (options.blankRows === 'keep' || (options.quotedEmpty === 'text' && row.includes('"'))) return true;
  const couldBeData = cells.every((cell, index) => {
    const field = fieldFor(names[index]!);
    return !field || field.nullable || field.filled !== undefined || (cell !== '' && isTextual(field.type));
  });
  if (!couldBeData) return false;
  throw new PermanentError(
    `${place} is blank, and could be a row of empty values or just a gap. Set the blankRows option to 'keep' or 'skip'.`,
  );
}

/** Many writers of tab-separated files never quote, so two stray quotes can join the rows between them. */
function requireOneRow(row: string, { names }: Header, place: string): void {
  const lines = row.split(/\r\n?|\n/);
  if (lines.length === 1 || lines.some((line) => line.split('\t').length !== names.length)) return;
  throw new PermanentError(
    `${place} has quotes around ${lines.length} lines that could each be a row. ` +
      'Set the quote option to false if quotes mean nothing in this file, or else to true.',
  );
}

/** Adds the rows of a file's body to the spool. */
export async function spoolBody(
  body: AsyncIterable<string>,
  header: Header,
  spool: RowSpool,
  reading: Reading,
): Promise<void> {
  const { options, signal } = reading;
  const emptyQuotes = options.quote === false ? '' : '(?:""(?!")[ \\t\\u00a0D]*)*';
  const blank = new RegExp(`^[ \\t\\u00a0D]*${emptyQuotes}$`.replaceAll('D', inPattern(header.delimiter)));
  const mayBeUnquoted = header.delimiter === '\t' && options.quote === undefined;
  const unended = (isTooLong: boolean): Error =>
    isTooLong
      ? tooLong(spool.place, ', or has a quote that is never closed')
      : new PermanentError(
          `${spool.place} isn't well-formed CSV: a quote doesn't close at the end of its field. ${QUOTE_ADVICE}`,
        );

  try {
    for await (const rows of splitRows(body, rowPattern(header, options), unended)) {
      signal.throwIfAborted();
      for (const row of rows) {
        if (row === '' && header.names.length > 1) continue;
        if (blank.test(row) && !isKept(row, header, reading, spool.place)) continue;
        if (mayBeUnquoted && row.includes('"')) requireOneRow(row, header, spool.place);
        spool.add(row);
      }
      await spool.flush();
    }
  } catch (error) {
    // The patterns run out of stack.
    if (!(error instanceof RangeError)) throw error;
    throw new PermanentError(
      `${spool.place} has millions of quotes or quoted fields, which is too many to read.`,
    );
  }
}
