import { SECOND } from './time/duration.js';

/** How soon the engine notices things, in milliseconds. Only Tidemark's own tests change these. */
export interface Timing {
  /** How long an attempt holds its slot without renewing. */
  lease: number;
  /** How often an attempt renews its lease and sends Temporal a heartbeat. */
  beat: number;
  /** How long Temporal goes without a heartbeat before it retries a step. */
  heartbeatTimeout: number;
  /** How long a workflow's task waits for the worker that has the workflow cached. */
  stickyTimeout: number;
  /** How long a stopping worker lets its steps go on before it hands them over. */
  shutdownGrace: number;
  /** How often a worker does the chores that somebody waits for, such as waking runs. */
  quickUpkeep: number;
  /** How often it looks for what has gone astray, such as a missed tick. */
  slowUpkeep: number;
  /** How long a starting worker waits for targets before it serves the other pipelines. */
  startPatience: number;
}

export const DEFAULT_TIMING: Timing = {
  lease: 20 * SECOND,
  beat: 2 * SECOND,
  heartbeatTimeout: 12 * SECOND,
  stickyTimeout: 3 * SECOND,
  shutdownGrace: 8 * SECOND,
  quickUpkeep: SECOND,
  slowUpkeep: 5 * SECOND,
  startPatience: 10 * SECOND,
};
