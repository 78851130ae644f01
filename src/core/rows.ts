import { z } from 'zod';
import * as v from './validate.js';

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

/** The rows of a query, which runs inside the write's transaction. Its columns are matched by name. */
export function sql(text: string, values: readonly unknown[] = []): BulkSource {
  const query = v.validate('sql()', z.object({ text: z.string(), values: z.array(z.unknown()) }), {
    text,
    values,
  });
  const source: SqlSource = { kind: 'bulk', format: 'sql', ...query };
  return source;
}
