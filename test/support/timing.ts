import { DEFAULT_TIMING, type Timing } from '../../dist/src/core/timing.js';

/** For a worker in the test's process. It shares a thread with the test, so it keeps the real lease. */
export const PROMPT: Timing = { ...DEFAULT_TIMING, quickUpkeep: 250, slowUpkeep: 1000 };

/** For a worker that a test may kill or freeze. A busy machine can stall it for four seconds unnoticed. */
export const SHORT: Timing = {
  ...PROMPT,
  lease: 7000,
  beat: 1000,
  heartbeatTimeout: 5000,
  shutdownGrace: 3000,
};
