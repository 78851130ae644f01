import { Readable } from 'node:stream';
import { parseType } from '../core/define/column-types.js';
import { describeError, PermanentError } from '../core/errors.js';
import type { FileSource } from '../core/define/rows.js';
import { ident } from '../core/sql-text.js';
import type { StagedRows } from '../core/define/target.js';
import { quote, someOf, truncate } from '../core/text.js';
import { adviceFor } from './convert-text.js';
import { conversion } from './convert.js';
import { scanCsv } from './csv.js';
import { exactPath, openDuckDb, streamLines, text } from './duckdb.js';
import { fieldsOf, type Field, type StageOptions } from './layout.js';
import { locate, type LocalFile } from './locate.js';
import { fieldFinder, matchColumns } from './match-columns.js';
import { misfit, stray } from './misfit.js';

export interface FileColumn {
  name: string;
  /** DuckDB's name for it. */
  type: string;
  expression: string;
}

/** How DuckDB reads a file: `select <each column's expression> from <from>`. */
export interface Scan {
  columns: FileColumn[];
  from: string;
}

/** Chunks of 2,048 rows that DuckDB encodes while the target is still busy with earlier ones. */
const READ_AHEAD = 8;

/** Reads a file's columns now, and leaves its rows to be checked and encoded as the target takes them. */
export async function stageFile(source: FileSource, options: StageOptions): Promise<StagedRows> {
  const fields = fieldsOf(options);
  const fieldFor = fieldFinder(fields, source.options);
  const file = await locate(source, options);
  const directory = await options.directory();
  const explain = (error: unknown): unknown => explained(error, file, source, fields);

  const scan = await (
    source.format === 'csv' ? scanCsv(file, source.options, fieldFor, options) : scanParquet(file, directory)
  ).catch((error: unknown) => {
    throw explain(error);
  });
  const matched = matchColumns(file.label, scan.columns, fields, fieldFor);
  const report = (level: 'info' | 'warn', what: string, columns: { name: string }[]): void => {
    const names = columns.map(({ name }) => quote(name));
    if (names.length > 0) options.log[level](`${file.label}: ${what}: ${someOf(names, 30)}`);
  };
  const unknown = scan.columns.filter(({ name }) => name !== '' && !fieldFor(name));
  const absent = fields.filter((field) => field.filled === undefined && !matched.has(field));
  report('warn', `Passing over columns that ${options.target.name} doesn't take`, unknown);
  report('info', 'Leaving null the columns that it lacks', absent);

  const query = selectLines(scan, fields, matched, source);
  async function* lines(): AsyncGenerator<Buffer> {
    try {
      yield* streamLines(query, directory);
    } catch (error) {
      throw explain(error);
    }
  }
  return {
    format: 'csv',
    columns: fields.map(({ name }) => name),
    open: () => Readable.from(lines(), { highWaterMark: READ_AHEAD }),
  };
}

async function scanParquet({ path }: LocalFile, directory: string): Promise<Scan> {
  const from = `read_parquet(${exactPath(path)}, hive_partitioning = false)`;
  const database = await openDuckDb(directory);
  try {
    const described = await database.connection.runAndReadAll(`describe select * from ${from}`);
    const columns = (described.getRows() as [string, string][]).map(([name, type]) =>
      // Parquet's Null type, which is what some writers give a column with no values.
      type === '"NULL"'
        ? { name, type: 'VARCHAR', expression: 'null::varchar' }
        : { name, type, expression: ident(name) },
    );
    return { columns, from };
  } finally {
    database.close();
  }
}

/** A query for each row as a line of CSV. It raises `misfit [row, field, value]` at a value that doesn't fit. */
function selectLines(
  scan: Scan,
  fields: Field[],
  matched: Map<Field, FileColumn>,
  source: FileSource,
): string {
  const raws = ['row_number() over () as row'];
  const values = ['*'];
  const cells = fields.map((field, index) => {
    const column = matched.get(field);
    const filled = field.filled === undefined ? undefined : text(`"${field.filled.replaceAll('"', '""')}"`);
    if (!column) return filled ?? "''";
    const [raw, value] = [`raw${index}`, `value${index}`];
    const convert = conversion(column.type, parseType(field.type), source.options);
    raws.push(`${column.expression} as ${raw}`);
    values.push(`${convert.value(raw)} as ${value}`);
    const inScope = field.filled === undefined ? '' : ` and ${value} = ${text(field.filled)}`;
    const cell = convert.isPlain ? `${value}::varchar` : `'"' || replace(${value}, '"', '""') || '"'`;
    return `case when ${value} is not null and ${convert.fits(raw, value)}${inScope} then ${filled ?? cell}
      when ${raw} is null and ${field.nullable || filled !== undefined} then ${filled ?? "''"}
      else error('misfit ' || json_array(row, ${index}, left(${raw}::varchar, 200))) end`;
  });
  return `select concat(${cells.join(", ',', ")}, '\n')
    from (select ${values.join(', ')} from (select ${raws.join(', ')} from ${scan.from}))`;
}

/** Says what is wrong with the file. Trouble with the machine passes untouched, so that it is retried. */
function explained(error: unknown, { path, label }: LocalFile, source: FileSource, fields: Field[]): unknown {
  if (!(error instanceof Error) || error.name !== 'Error' || 'syscall' in error) return error;
  const raised = /Error: misfit (\[.*\])$/s.exec(error.message)?.[1];
  if (raised) {
    const [row, index, value] = JSON.parse(raised) as [number, number, string | null];
    const field = fields[index]!;
    const place = `${label}: row ${row}`;
    if (field.filled !== undefined) return stray(place, field.name, field.filled, value);
    const advice =
      source.format === 'csv' ? adviceFor(value ?? '', parseType(field.type), source.options) : '';
    return misfit(place, field, value, advice);
  }
  if (/Out of Memory Error/.test(error.message)) return error;
  // What follows is DuckDB's advice on its own options, and the query.
  const [reason = ''] = describeError(error).split(
    /\s*(?:Possible (?:fixes|Solution)|\nLINE \d|\n {2}file = )/,
  );
  const plain = reason
    .replaceAll(path, label)
    .replace(/^.*?Error: /, '')
    .replace(/[\s\p{Cc}]+/gu, ' ');
  const expected =
    source.format === 'csv'
      ? 'well-formed CSV'
      : 'a whole Parquet file. It may be cut short, or in another format';
  return new PermanentError(`${label} isn't ${expected}: ${truncate(plain, 500)}`);
}
