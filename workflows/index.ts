export { backfill } from './backfill.js';
export { partitionRun } from './partition-run.js';
export { scheduleTick } from './schedule-tick.js';
export { whichDatabase } from './which-database.js';

// The SDK captures and source-maps a stack for every promise that a workflow makes, which cost more than all else
// that these workflows do. The UI's "Call Stack" is then empty; summaries and current details say where a run is.
// `Error` is frozen once the bundle has been preloaded, so this relies on `preloadModules` in the build.
Error.stackTraceLimit = 0;
