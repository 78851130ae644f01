import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import { PermanentError } from '../../core/errors.js';
import { exactPath, openDuckDb } from '../duckdb.js';
import type { SourceFile } from '../locations/source-file.js';
import { withoutNearNames } from '../match-columns.js';
import { columnsOf, int96Reading, type SchemaNode } from './parquet-schema.js';
import { isAboutInput, reasonOf, type Format, type Reading, type Scan } from './scan.js';

interface ParquetFile {
  label: string;
  path: string;
}

interface Described extends ParquetFile {
  rows: number;
}

const listOf = (files: ParquetFile[]): string => `[${files.map(({ path }) => exactPath(path)).join(', ')}]`;

/** Files with the same schema are read by one query. */
export const scanParquet: Format = async (sources, reading) => {
  if (sources.length === 0) return [];
  const files: ParquetFile[] = [];
  for (const source of sources) files.push(await onDisk(source, reading));

  const database = await openDuckDb(reading.directory);
  try {
    const scans: Scan[] = [];
    for (const [schema, alike] of await bySchema(database.connection, files)) {
      scans.push(await scanOf(database.connection, JSON.parse(schema) as SchemaNode[], alike, reading));
    }
    return scans;
  } catch (error) {
    throw isAboutInput(error) ? await blame(error, files, 'count(*)', reading) : error;
  } finally {
    database.close();
  }
};

/** Parquet is read from its end, so it can't be unpacked on the way. */
async function onDisk(source: SourceFile, { directory, signal }: Reading): Promise<ParquetFile> {
  const path = source.path ?? join(directory, `${randomUUID()}.parquet`);
  if (source.path === undefined) await writeFile(path, source.open(), { signal });
  return { label: source.label, path };
}

async function bySchema(
  connection: DuckDBConnection,
  files: ParquetFile[],
): Promise<Map<string, Described[]>> {
  const found = await connection.runAndReadAll(
    `select file_name, num_rows, schema from parquet_file_metadata(${listOf(files)}) join (
       select file_name, to_json(list({
         name: name, type: type, children: num_children, precision: precision,
         rest: [repetition_type, converted_type, logical_type, duckdb_type]
       } order by column_id))::varchar as schema
       from parquet_schema(${listOf(files)}) group by file_name
     ) using (file_name)`,
  );
  const footers = new Map((found.getRows() as [string, bigint, string][]).map((row) => [row[0], row]));
  const groups = new Map<string, Described[]>();
  for (const { label, path } of files) {
    const [, rows, schema] = footers.get(path)!;
    if (!groups.has(schema)) groups.set(schema, []);
    groups.get(schema)!.push({ label, path, rows: Number(rows) });
  }
  return groups;
}

async function scanOf(
  connection: DuckDBConnection,
  schema: SchemaNode[],
  files: Described[],
  reading: Reading,
): Promise<Scan> {
  const read = `read_parquet(${listOf(files)}, hive_partitioning = false, int96_as = '${int96Reading(schema)}')`;
  const described = await connection.runAndReadAll(`describe select * from ${read}`);
  const columns = columnsOf(schema, described.getColumns()[1] as string[]);
  return {
    files: files.map(({ label, rows }) => ({ location: label, rows })),
    columns: withoutNearNames(columns, reading.fieldFor),
    from: `${read} as file (${columns.map((_, index) => `c${index}`).join(', ')})`,
    explain: (error) => blame(error, files, 'max(hash(columns(*)))', reading),
  };
}

/** DuckDB seldom says which file is at fault, so each is asked for `probe` until one fails alone. */
async function blame(error: Error, files: ParquetFile[], probe: string, reading: Reading): Promise<Error> {
  if (files.length === 1) return unreadable(files[0]!, error);
  const database = await openDuckDb(reading.directory);
  try {
    for (const file of files) {
      reading.signal.throwIfAborted();
      const outcome = await database.connection
        .run(`select ${probe} from read_parquet(${listOf([file])}, hive_partitioning = false)`)
        .catch((failure: unknown) => failure);
      if (isAboutInput(outcome)) return unreadable(file, outcome);
    }
    return error;
  } finally {
    database.close();
  }
}

function unreadable({ label, path }: ParquetFile, error: Error): PermanentError {
  const reason = reasonOf(error).replaceAll(path, label);
  if (/only supported for|not implemented|unsupported compression|encrypt/i.test(reason)) {
    return new PermanentError(
      `${label} uses a feature of Parquet that DuckDB can't read. Have it written without: ${reason}`,
    );
  }
  return new PermanentError(
    `${label} isn't a whole Parquet file. It may be cut short, or in another format: ${reason}`,
  );
}
