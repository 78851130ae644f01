import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { parseType } from '../core/define/column-types.js';
import { PermanentError } from '../core/errors.js';
import type { CsvOptions } from '../core/define/rows.js';
import { isTextual, trimmed } from './convert-text.js';
import { saveAsUtf8 } from './csv-text.js';
import { CSV_LIMITS, exactPath, openDuckDb, text } from './duckdb.js';
import type { FileColumn, Scan } from './file.js';
import type { StageOptions } from './layout.js';
import type { LocalFile } from './locate.js';
import type { FieldFor } from './match-columns.js';
import { show } from './misfit.js';

const DELIMITERS = [',', ';', '\t', '|'];

/** How far into a file its header is looked for. */
const HEAD = { bytes: 256 * 1024, lines: 50 };

interface Header {
  /** Counted from 1. */
  line: number;
  delimiter: string;
  names: string[];
}

/** Finds the header by the table's own column names, so that nothing has to be guessed from the data. */
export async function scanCsv(
  file: LocalFile,
  options: CsvOptions,
  fieldFor: FieldFor,
  { directory, signal }: StageOptions,
): Promise<Scan> {
  const path = join(await directory(), `${randomUUID()}.csv`);
  await saveAsUtf8(file, path, options.encoding ?? 'utf-8', signal);
  const head = await readAll(createReadStream(path, { end: HEAD.bytes }));
  const { line, delimiter, names } = findHeader(file.label, head, options, fieldFor);

  const nulls = ['', ...(options.nulls ?? [])].map(text).join(', ');
  // Spaces around a text are part of it, unless the header shows that they are there for looks.
  const isPadded = names.length > 1 && names.slice(1).every((name) => name.startsWith(' '));
  const columns = names.map((name, index): FileColumn => {
    const keepsSpaces = !isPadded && isTextual(parseType(fieldFor(name)?.type ?? 'text'));
    const value = keepsSpaces ? `c${index}` : trimmed(`c${index}`);
    const expression = `case when ${value} not in (${nulls}) then ${value} end`;
    return { name: name.trim(), type: 'VARCHAR', expression };
  });
  const cells = names.map((_, index) => `c${index}`);
  const from = `read_csv(${exactPath(path)}, auto_detect = false, header = false, skip = ${line},
      delim = ${text(delimiter)}, quote = '"', escape = '"', hive_partitioning = false, ${CSV_LIMITS},
      columns = {${cells.map((cell) => `${cell}: 'VARCHAR'`).join(', ')}})
    where ${trimmed(`concat(${cells.join(', ')})`)} <> ''`;

  if (delimiter !== ',' && options.decimal === undefined) {
    const numbers = columns.filter(({ name }) =>
      /^(float|numeric)/.test(parseType(fieldFor(name)?.type ?? '').base),
    );
    await requireDecimalPoint(file.label, { columns: numbers, from }, await directory());
  }
  return { columns, from };
}

function split(line: string, delimiter: string): string[] {
  const names = [''];
  line.split('"').forEach((piece, index) => {
    const [first = '', ...rest] = index % 2 === 1 ? [piece] : piece.split(delimiter);
    names.push(names.pop()! + first, ...rest);
  });
  return names;
}

/** The first line that names the most columns. */
function findHeader(label: string, head: string, options: CsvOptions, fieldFor: FieldFor): Header {
  const lines = head.split('\n', HEAD.lines);
  let best: Header | undefined;
  let most = 0;
  for (const [index, line] of lines.entries()) {
    for (const delimiter of options.delimiter ?? DELIMITERS) {
      const names = split(line, delimiter);
      const known = new Set(names.map(fieldFor).filter(Boolean)).size;
      if (known > most) [best, most] = [{ line: index + 1, delimiter, names }, known];
    }
  }
  if (best) return best;
  const first = lines.find((line) => line.trim());
  throw new PermanentError(
    `${label}: Expected a header that names the table's columns, ` +
      (first
        ? `but the file begins ${show(first)}. See the rename, delimiter and encoding options.`
        : 'but the file is empty.'),
  );
}

/**
 * Files with another delimiter than the comma often come from where 1.234 is over a thousand.
 * A number such as 1.5 settles it, and one such as 1,5 is refused when it is read.
 */
async function requireDecimalPoint(label: string, { columns, from }: Scan, directory: string): Promise<void> {
  if (columns.length === 0) return;
  const database = await openDuckDb(directory);
  try {
    const found = await database.connection.runAndReadAll(
      `select first(value) from (select unnest([${columns.map(({ expression }) => expression).join(', ')}]) as value from ${from})
       where contains(value, '.') having bool_and(regexp_full_match(value, '[+-]?[1-9]\\d{0,2}\\.\\d{3}'))`,
    );
    if (found.currentRowCount === 0) return;
    throw new PermanentError(
      `${label}: The point in ${show(found.value(0, 0))} could mark decimals or thousands, and no other number ` +
        "says which. Set the decimal option to '.' or ','.",
    );
  } finally {
    database.close();
  }
}
