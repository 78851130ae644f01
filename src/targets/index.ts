export type { CheckContext, CheckFunction, Checks } from '../core/checks.js';
export type { RowFor } from '../core/column-types.js';
export { csv, parquet, sql } from '../core/rows.js';
export type { BulkSource, CsvOptions, FileOptions, Rows } from '../core/rows.js';
export type { TableOptions } from '../core/table.js';
export type * from '../core/target.js';
export { bigQueryTable } from './bigquery/table.js';
export type { BigQueryTableOptions } from './bigquery/table.js';
export { table } from './postgres/table.js';
