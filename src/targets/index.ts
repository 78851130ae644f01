export type { CheckContext, CheckFunction, Checks } from '../core/define/checks.js';
export type { RowFor } from '../core/define/column-types.js';
export { csv, parquet, sql } from '../core/define/rows.js';
export type { BulkSource, CsvOptions, FileOptions, Rows } from '../core/define/rows.js';
export type { TableOptions } from '../core/define/table.js';
export type * from '../core/define/target.js';
export { bigQueryTable } from './bigquery/table.js';
export type { BigQueryTableOptions } from './bigquery/table.js';
export { table } from './postgres/table.js';
