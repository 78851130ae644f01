import { pipeline } from 'node:stream/promises';
import type { CsvRows } from '../../core/define/target.js';
import { idents } from '../../core/sql-text.js';
import type { SpanWrite } from '../phases/span-write.js';

/** Gives the size of the text that was sent. */
export async function copyRows(
  relation: string,
  rows: CsvRows,
  { transaction, signal }: SpanWrite,
): Promise<number> {
  let size = 0;
  async function* measured(): AsyncGenerator<Uint8Array | string> {
    for await (const chunk of rows.open()) {
      size += chunk.length;
      yield chunk;
    }
  }
  const statement = `copy ${relation} (${idents(rows.columns)}) from stdin (format csv, encoding 'UTF8')`;
  await pipeline(measured, transaction.copy(statement), { signal });
  return size;
}
