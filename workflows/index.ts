export { backfill } from './backfill.js';
export { partitionRun } from './partition-run.js';
export { scheduleTick } from './schedule-tick.js';
export { whichDatabase } from './which-database.js';
