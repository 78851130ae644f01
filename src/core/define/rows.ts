import { z } from 'zod';
import * as v from '../validate.js';

/** Rows that are read outside JavaScript: what `parquet()`, `csv()` and `sql()` return. */
export interface BulkSource {
  readonly kind: 'bulk';
}

/** What a `replace` step returns for one target. */
export type Rows<Row = unknown> = Iterable<Row> | AsyncIterable<Row> | BulkSource;

export interface SqlSource extends BulkSource {
  format: 'sql';
  text: string;
  values: readonly unknown[];
}

export interface FileOptions {
  /** The table's name for each column that the file calls something else: `{ lpep_pickup_datetime: 'pickup_at' }`. */
  rename?: Readonly<Record<string, string>>;
  /** Sent with the request for a URL. */
  headers?: Readonly<Record<string, string>>;
}

export interface CsvOptions extends FileOptions {
  /** Default: whichever of comma, semicolon, tab and bar the header has. */
  delimiter?: string;
  /** The decimal mark. Setting it also allows thousands separators. */
  decimal?: '.' | ',';
  /** How to read dates that don't start with the year. Without it they are refused. */
  dateOrder?: 'dmy' | 'mdy';
  /** Any that `TextDecoder` knows, such as `windows-1252` or `utf-16le`. Default: `utf-8`. */
  encoding?: string;
  /** Fields that mean null besides empty ones, such as `NA`. */
  nulls?: readonly string[];
}

export interface FileSource extends BulkSource {
  format: 'parquet' | 'csv';
  location: string;
  options: CsvOptions;
}

const fileOptions = {
  rename: z.record(z.string(), z.string()).optional(),
  headers: z.record(z.string(), z.string()).optional(),
};

const FILE_OPTIONS = {
  parquet: v.options(fileOptions),
  csv: v.options({
    ...fileOptions,
    delimiter: z
      .string()
      .regex(/^[^"\r\n]$/, 'Expected one character')
      .optional(),
    decimal: z.enum(['.', ',']).optional(),
    dateOrder: z.enum(['dmy', 'mdy']).optional(),
    encoding: z.string().optional(),
    nulls: z.array(z.string()).optional(),
  }),
};

function file(format: FileSource['format'], location: string | URL, options: unknown): FileSource {
  return {
    kind: 'bulk',
    format,
    location: v.validate(
      `${format}()`,
      z.string().min(1),
      location instanceof URL ? location.href : location,
    ),
    options: v.validate(`${format}()`, FILE_OPTIONS[format], options),
  };
}

/** The rows of one Parquet file, at a path or an HTTP URL. Its columns are matched by name, in any case. */
export function parquet(location: string | URL, options: FileOptions = {}): BulkSource {
  return file('parquet', location, options);
}

/** The rows of one CSV file with a header, at a path or an HTTP URL. Its columns are matched by name, in any case. */
export function csv(location: string | URL, options: CsvOptions = {}): BulkSource {
  return file('csv', location, options);
}

/** The rows of a query, which runs inside the write's transaction. Its columns are matched by name. */
export function sql(text: string, values: readonly unknown[] = []): BulkSource {
  const query = v.validate('sql()', z.object({ text: z.string(), values: z.array(z.unknown()) }), {
    text,
    values,
  });
  const source: SqlSource = { kind: 'bulk', format: 'sql', ...query };
  return source;
}
