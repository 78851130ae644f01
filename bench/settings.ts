import { resolve } from 'node:path';

/** How thorough a run of the benchmark is. */
export interface Settings {
  /** How often a short measurement is repeated for its median. */
  rounds: number;
  /** Whether to repeat work at ten times the size. */
  withTenfold: boolean;
  /** Whether to measure other orchestrators. */
  withPeers: boolean;
  /** The amount of work to use in place of the full one. */
  size: (full: number) => number;
}

/** A built checkout of the previous release, for the targets that are set against it. */
export const PREVIOUS = process.env.BENCH_PREVIOUS && resolve(process.env.BENCH_PREVIOUS);
