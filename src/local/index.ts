export { startChild, type Child } from './child.js';
export { freePort } from './ports.js';
export { startPostgres, type LocalPostgres } from './postgres.js';
export type { LocalServer } from './server.js';
export { startTemporal, type LocalTemporal } from './temporal.js';
export { withLifetime, type Lifetime } from './lifetime.js';
export { startStack, type Stack } from './stack.js';
