export type { Checks } from '../core/checks.js';
export type { BulkSource, Rows } from '../core/rows.js';
export type * from '../core/target.js';
