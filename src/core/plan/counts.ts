// A pipeline's counts by state, from sums and not key by key. `statusOf` is the rule, and a test holds this to it.
import type { PartitionState } from '../api/status.js';
import type { Pipeline } from '../define/pipeline.js';
import type { Calendar } from '../time/calendar.js';
import { DAY, HOUR } from '../time/duration.js';
import { Zone } from '../time/zone.js';

export type Counts = Record<PartitionState, number>;

/** How many partitions the ledger has: of the present version or a later one, and of an older one. */
export interface Tally {
  current: number;
  older: number;
  /** Each of the pipeline's targets has as many. */
  isEven: boolean;
}

/** A number of partitions of which the same is known. */
export interface Kind {
  count: number;
  isLoaded: boolean;
  isOlder: boolean;
  isStale: boolean;
  isPartial: boolean;
  isRunning: boolean;
  isQueued: boolean;
  hasRead: boolean;
  hasFailed: boolean;
  isExpired: boolean;
  /** False for one before `since`, or one that can't be loaded yet. */
  isCounted: boolean;
}

const USUAL_LENGTH = { hour: HOUR, day: DAY, week: 7 * DAY, month: 30.436875 * DAY };

export function noCounts(): Counts {
  return { done: 0, running: 0, waiting: 0, failed: 0, missing: 0, stale: 0, partial: 0, lost: 0 };
}

/** How many partitions end by an instant, which is itself the end of one. */
export function periodsUntil({ first, unit }: Calendar, end: number): number {
  return Math.max(0, Math.round((end - first.start) / USUAL_LENGTH[unit]));
}

/** Whether sums can tell its states. If not, each of its partitions has to be judged. */
export function isSummable(
  { calendar, dependencies, afterPrevious }: Pipeline,
  tally: Tally,
  now: number,
): boolean {
  if (!tally.isEven || afterPrevious) return false;
  if (dependencies.some(({ upstream, back }) => back > 0 || upstream.each)) return false;
  if (tally.older > 0 && Number.isFinite(calendar.availableFor)) return false;
  // A clock that changes by half an hour makes hours of that length.
  const zone = Zone.named(calendar.zone);
  const shift = (instant: number): number => (zone.offsetAt(now) - zone.offsetAt(instant)) % HOUR;
  return calendar.unit !== 'hour' || (shift(now - 182 * DAY) === 0 && shift(calendar.first.start) === 0);
}

/** `expired` is given if the source forgets. Every loaded partition that it still has is then among `unusual`. */
export function countStates(
  size: { all: number; expired: number | undefined },
  tally: Tally,
  unusual: Kind[],
): Counts {
  const counts = noCounts();
  const sum = (kinds: Kind[]): number => kinds.reduce((total, { count }) => total + count, 0);
  const loaded = unusual.filter(({ isLoaded }) => isLoaded);
  const counted = unusual.filter(({ isCounted }) => isCounted);

  counts.done = tally.current - sum(loaded.filter(({ isOlder }) => !isOlder));
  counts.stale = tally.older - sum(loaded.filter(({ isOlder }) => isOlder));
  const simplyLoaded = counts.done + counts.stale;
  if (size.expired !== undefined) {
    counts.lost = size.expired - simplyLoaded - sum(counted.filter(({ isExpired }) => isExpired));
  }
  counts.missing = Math.max(0, size.all - simplyLoaded - counts.lost - sum(counted));
  for (const kind of counted) counts[stateOf(kind)] += kind.count;
  return counts;
}

function stateOf(kind: Kind): PartitionState {
  if (kind.isRunning) return 'running';
  if (kind.isLoaded && (kind.isStale || kind.isOlder)) return 'stale';
  if (kind.isLoaded) return kind.isPartial ? 'partial' : 'done';
  if (kind.isExpired && !kind.hasRead) return 'lost';
  if (kind.isQueued) return 'waiting';
  return kind.hasFailed ? 'failed' : 'missing';
}
