/** Rows that are read outside JavaScript: what `parquet()`, `csv()` and `sql()` return. */
export interface BulkSource {
  readonly kind: 'bulk';
}

/** What a `replace` step returns for one target. */
export type Rows<Row = unknown> = Iterable<Row> | AsyncIterable<Row> | BulkSource;
