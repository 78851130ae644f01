import { parseType } from '../../core/define/column-types.js';
import { PermanentError } from '../../core/errors.js';
import { duckText } from '../../core/sql-text.js';
import { trimmed } from '../../values/duck-sql.js';
import { openDuckDb } from '../duckdb.js';
import { show } from '../misfit.js';
import { findHeader, HEAD, type Header } from './csv-header.js';
import { isTextual, spoolBody } from './csv-rows.js';
import {
  findRow,
  isAboutInput,
  reasonOf,
  type FileColumn,
  type Format,
  type Reading,
  type Scan,
} from './scan.js';
import { decode, RowSpool } from './text.js';

const ENCODING_ADVICE =
  "Set the encoding option to the one it was saved in, such as 'windows-1252' or 'utf-16le'.";

/** Files with the same header share a spool, so that a thousand cost DuckDB no more than one. */
export const scanCsv: Format = async (files, reading) => {
  const { options, directory } = reading;
  const spools = new Map<string, { header: Header; spool: RowSpool }>();
  let previous: Header | undefined;
  for (const file of files) {
    const text = decode(file, options.encoding ?? 'utf-8', ENCODING_ADVICE);
    try {
      const head = await takeHead(text);
      const header =
        previous && startsAlike(head, previous) ? previous : findHeader(file.label, head, reading);
      const layout = JSON.stringify([header.delimiter, header.names, header.isPadded]);
      if (!spools.has(layout))
        spools.set(layout, { header, spool: new RowSpool(directory, header.delimiter) });
      const { spool } = spools.get(layout)!;
      spool.begin(file.label);
      await spoolBody(joined(head.slice(header.text.length), text), header, spool, reading);
      previous = header;
    } finally {
      await text.return(undefined);
    }
  }
  const scans: Scan[] = [];
  for (const { header, spool } of spools.values()) scans.push(await scanOf(header, spool, reading));
  return scans;
};

async function takeHead(text: AsyncIterator<string>): Promise<string> {
  let head = '';
  while (head.length <= HEAD.length) {
    const next = await text.next();
    if (next.done) break;
    head += next.value;
  }
  return head;
}

async function* joined(first: string, rest: AsyncIterable<string>): AsyncGenerator<string> {
  yield first;
  yield* rest;
}

/** Looking for a header takes longer than reading a small file. */
function startsAlike(head: string, { text }: Header): boolean {
  return text.endsWith('\n') && head.startsWith(text);
}

function columnOf(
  name: string,
  index: number,
  { isPadded }: Header,
  { options, fieldFor }: Reading,
): FileColumn {
  const { nulls = [], quotedEmpty } = options;
  const isText = isTextual(fieldFor(name)?.type ?? 'text');
  const cell = `c${index}`;
  // Spaces around a text are part of it, unless the header shows that they are there for looks.
  const value = isText && !isPadded ? cell : trimmed(cell);
  const words = isText && quotedEmpty === 'text' ? nulls : ['', ...nulls];
  const unless = (text: string, list: readonly string[]): string =>
    list.length === 0 ? text : `case when ${text} not in (${list.map(duckText).join(', ')}) then ${text} end`;
  return {
    name: name.trim(),
    type: 'VARCHAR',
    expression: unless(value, words),
    untrimmed: unless(cell, nulls),
  };
}

async function scanOf(header: Header, spool: RowSpool, reading: Reading): Promise<Scan> {
  const { delimiter, names } = header;
  const { quote = true, escape = '"', decimal } = reading.options;
  const quoting = quote ? `quote = '"', escape = '${escape}'` : "quote = '', escape = ''";
  const dialect = `delim = ${duckText(delimiter)}, ${quoting}, allow_quoted_nulls = false`;
  const scan: Scan = {
    files: spool.files,
    columns: names.map((name, index) => columnOf(name, index, header, reading)),
    from: await spool.finish(names.length, dialect),
    explain(error) {
      const line = /CSV Error on Line: (\d+)/.exec(error.message)?.[1];
      if (line === undefined) return error;
      const { location, row } = findRow(spool.files, Number(line));
      const found = /Expected Number of Columns: \d+ Found: (\d+)/.exec(error.message)?.[1];
      const problem = found
        ? `Expected ${names.length} fields, got ${Number(found) > names.length ? 'more' : Number(found) - 1}.`
        : reasonOf(error).replace(/^CSV Error on Line: \d+ /, '');
      return new PermanentError(`${location}: row ${row} isn't well-formed CSV: ${problem}`);
    },
  };
  if (delimiter !== ',' && decimal === undefined) await requireDecimalPoint(scan, reading);
  return scan;
}

/**
 * Files with another delimiter than the comma often come from where 1.234 is over a thousand.
 * A number such as 1.5 settles it, and one such as 1,5 is refused when it is read.
 */
async function requireDecimalPoint(scan: Scan, { fieldFor, directory }: Reading): Promise<void> {
  const numbers = scan.columns
    .filter(({ name }) => /^(float|numeric)/.test(parseType(fieldFor(name)?.type ?? '').base))
    .map(({ expression }) => expression);
  if (numbers.length === 0) return;
  const database = await openDuckDb(directory);
  const firstWithPoint = async (condition: string): Promise<unknown[] | undefined> => {
    const found = await database.connection.runAndReadAll(
      `select * from (select row, unnest([${numbers.join(', ')}]) as value
         from (select row_number() over () as row, * from ${scan.from}))
       where contains(value, '.') and ${condition} limit 1`,
    );
    return found.getRows()[0];
  };
  try {
    if (await firstWithPoint(String.raw`not regexp_full_match(value, '[+-]?[1-9]\d{0,2}\.\d{3}')`)) return;
    const unclear = await firstWithPoint('true');
    if (!unclear) return;
    const { location, row } = findRow(scan.files, Number(unclear[0]));
    throw new PermanentError(
      `${location}: row ${row}: The point in ${show(unclear[1])} could mark decimals or thousands, and no other ` +
        "number says which. Set the decimal option to '.' or ','.",
    );
  } catch (error) {
    throw isAboutInput(error) ? await scan.explain(error) : error;
  } finally {
    database.close();
  }
}
