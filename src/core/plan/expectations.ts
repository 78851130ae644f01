import type { Period } from '../time/calendar.js';
import { dueAt, duePartition } from '../time/deadline.js';
import type { Pipeline } from '../define/pipeline.js';
import type { Problem } from '../api/reports.js';
import { uniquePeriods } from './selection.js';
import type { LedgerView } from './ledger-view.js';
import { iso } from '../text.js';
import { tickAt, ticksOwed, type ScheduleState, type Tick } from '../time/ticks.js';

/** A tick that no worker has handled by then is not on its way. */
const TICK_GRACE = 10_000;

export interface Duties {
  deployedAt: number;
  schedule: ScheduleState | undefined;
  /** Those on record. */
  ticks: Tick[];
}

export interface Expectation {
  period: Period;
  /** Whether a tick should have loaded it. */
  ticked: boolean;
  /** Set once its deadline has passed. */
  dueAt: number | undefined;
}

/** The partitions that routine work should have loaded by now, oldest first. */
export function expectations(
  pipeline: Pipeline,
  { deployedAt, schedule, ticks }: Duties,
  now: number,
): Expectation[] {
  const { calendar, deadline } = pipeline;
  const allTicks = schedule ? [...ticks, ...ticksOwed(calendar, schedule, now - TICK_GRACE)] : [];
  const ticked = allTicks.flatMap(({ start, end }) => calendar.between(start, end));
  const tickedKeys = new Set(ticked.map(({ key }) => key));

  // Deadlines apply from the first tick, so that deploying never raises an alarm about history.
  const applies = (period: Period): boolean =>
    schedule
      ? now >= schedule.firstTickAt && period.end >= tickAt(calendar, schedule.firstTickAt).end
      : dueAt(deadline!, period) > deployedAt;
  const isDue = (period: Period): boolean =>
    deadline !== undefined && dueAt(deadline, period) <= now && applies(period);
  const due = duePartition(calendar, deadline, now);

  return uniquePeriods(due && isDue(due) ? [...ticked, due] : ticked).map((period) => ({
    period,
    ticked: tickedKeys.has(period.key),
    dueAt: isDue(period) ? dueAt(deadline!, period) : undefined,
  }));
}

export function findProblems(pipeline: Pipeline, expected: Expectation[], ledger: LedgerView): Problem[] {
  return expected.flatMap(({ period: { key }, ticked, dueAt }): Problem[] => {
    const { unfinished, error } = ledger.record(pipeline, key);
    const isLoaded = ledger.isLoaded(pipeline, key);
    const problem = (kind: Problem['kind'], message: string): Problem[] => [
      { pipeline: pipeline.name, key, kind, message },
    ];

    if (!isLoaded && dueAt !== undefined) {
      const status = unfinished[0]
        ? (unfinished[0].why ?? unfinished[0].state)
        : error
          ? `failed: ${error}`
          : 'missing';
      return problem('overdue', `was due at ${iso(dueAt)}, and is not loaded (${status})`);
    }
    if (!ticked || unfinished.length > 0) return [];
    if (error !== undefined) return problem('failed', error);
    return isLoaded ? [] : problem('missing', 'a tick should have loaded it');
  });
}
