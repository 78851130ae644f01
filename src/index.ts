export { daily, hourly, monthly, weekly } from './core/calendar.js';
export type { CalendarOptions, Partition, Partitions } from './core/calendar.js';
export { defineConfig } from './core/config.js';
export type { Alert, AlertOptions, Config, ConfigOptions } from './core/config.js';
export type {
  Cause,
  Log,
  LogMethod,
  Query,
  StepContext,
  StepFetch,
  StepRequestInit,
} from './core/context.js';
export { pipeline } from './core/define.js';
export { InputError, NotReady, PermanentError, RateLimited, UnreachableError } from './core/errors.js';
export type { WaitOptions } from './core/errors.js';
export type {
  ParamsSchema,
  Pipeline,
  PipelineBuilder,
  PipelineOptions,
  ReplaceOptions,
  RetryOptions,
  ScheduleOptions,
  StepOptions,
  Stored,
} from './core/pipeline.js';
export { quota } from './core/quota.js';
export type { Quota, QuotaOptions } from './core/quota.js';
export type * from './core/reports.js';
export type * from './core/request.js';
export type { Unit } from './core/units.js';
export type * from './runtime/api.js';
export { connect, startWorker } from './runtime/index.js';
export * from './targets/index.js';
