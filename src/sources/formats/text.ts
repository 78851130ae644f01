// What the text formats share: bytes become rows, and rows are spooled for DuckDB to split.
import { randomUUID } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { FileRead } from '../../core/define/target.js';
import { PermanentError } from '../../core/errors.js';
import { LIMITS } from '../../core/limits.js';
import { quote } from '../../core/text.js';
import { CSV_LIMITS, exactPath } from '../duckdb.js';
import type { SourceFile } from '../locations/source-file.js';
import { tooLong } from '../misfit.js';

const FLUSH_LENGTH = 2 ** 16;

export async function* decode(file: SourceFile, encoding: string, advice: string): AsyncGenerator<string> {
  try {
    const decoder = new TextDecoder(encoding, { fatal: true });
    for await (const chunk of file.open()) yield decoder.decode(chunk, { stream: true });
    yield decoder.decode();
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).startsWith('ERR_ENCODING')) throw error;
    throw new PermanentError(
      `${file.label} can't be read as ${quote(encoding)} text. ${advice} If it is an archive, set the compression option.`,
    );
  }
}

/** `row` is sticky and global, and matches one with its line end. `unended` is the error for text that it doesn't. */
export async function* splitRows(
  text: AsyncIterable<string>,
  row: RegExp,
  unended: (isTooLong: boolean) => Error,
): AsyncGenerator<string[]> {
  let rest = '';
  let searched = 0;
  function takeLines(): string[] {
    const lines = rest.split('\n');
    rest = lines.pop()!;
    searched = rest.length;
    return lines;
  }
  function takeRows(): string[] {
    if (!rest.includes('"') && !rest.includes('\r')) return takeLines();
    const rows: string[] = rest.match(row) ?? [];
    rest = rest.slice(rows.reduce((length, taken) => length + taken.length, 0));
    searched = rest.length;
    return rows.map((taken) => taken.slice(0, taken.endsWith('\r\n') ? -2 : -1));
  }
  for await (const chunk of text) {
    rest += chunk;
    // A long row is searched again only when it has doubled, or the time would grow with its square.
    if (rest.length < Math.min(2 * searched, LIMITS.rowBytes)) continue;
    yield takeRows();
    if (rest.length > LIMITS.rowBytes) throw unended(true);
  }
  yield takeRows();
  if (rest === '') return;
  rest += '\n';
  yield takeRows();
  if (rest !== '') throw unended(false);
}

/** A scratch file of CSV, with one line end and no blank line, which is all that DuckDB reads strictly. */
export class RowSpool {
  readonly files: FileRead[] = [];
  readonly #path: string;
  #pending: string[] = [];
  #pendingLength = 0;

  constructor(
    directory: string,
    private readonly delimiter: string,
  ) {
    this.#path = join(directory, `${randomUUID()}.csv`);
  }

  /** Names the row that will be added next. */
  get place(): string {
    const { location, rows } = this.files.at(-1)!;
    return `${location}: row ${rows + 1}`;
  }

  begin(location: string): void {
    this.files.push({ location, rows: 0 });
  }

  add(row: string): void {
    if (row.length > LIMITS.rowBytes / 3 && Buffer.byteLength(row) > LIMITS.rowBytes)
      throw tooLong(this.place);
    this.#pending.push(row);
    this.#pendingLength += row.length + 1;
    this.files.at(-1)!.rows++;
  }

  async flush(atLeast = FLUSH_LENGTH): Promise<void> {
    if (this.#pendingLength < atLeast) return;
    // With an empty field in front, no row is blank and none starts with what could be a byte order mark.
    const rows = this.#pending.splice(0);
    this.#pendingLength = 0;
    await appendFile(
      this.#path,
      rows.length > 0 ? `${this.delimiter}${rows.join(`\n${this.delimiter}`)}\n` : '',
    );
  }

  /** Ends it, and gives a table function with the columns `c0`, `c1` and so on. */
  async finish(width: number, dialect: string): Promise<string> {
    await this.flush(0);
    const columns = Array.from({ length: width }, (_, index) => `c${index}: 'VARCHAR'`);
    return `read_csv(${exactPath(this.#path)}, auto_detect = false, header = false, hive_partitioning = false,
      new_line = '\\n', ${dialect}, ${CSV_LIMITS}, columns = {${["front: 'VARCHAR'", ...columns].join(', ')}})`;
  }
}
