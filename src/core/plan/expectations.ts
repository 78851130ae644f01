import type { Span } from '../time/calendar.js';
import { dueAt, duePartition } from '../time/deadline.js';
import type { Pipeline } from '../define/pipeline.js';
import type { Problem } from '../api/reports.js';
import { uniqueSpans } from './selection.js';
import type { Snapshot } from './ledger-view.js';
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
  span: Span;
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
  const applies = (span: Span): boolean =>
    schedule
      ? now >= schedule.firstTickAt && span.end >= tickAt(calendar, schedule.firstTickAt).end
      : dueAt(deadline!, span) > deployedAt;
  const isDue = (span: Span): boolean =>
    deadline !== undefined && dueAt(deadline, span) <= now && applies(span);
  const due = duePartition(calendar, deadline, now);

  return uniqueSpans(due && isDue(due) ? [...ticked, due] : ticked).map((span) => ({
    span,
    ticked: tickedKeys.has(span.key),
    dueAt: isDue(span) ? dueAt(deadline!, span) : undefined,
  }));
}

export function findProblems(pipeline: Pipeline, expected: Expectation[], snapshot: Snapshot): Problem[] {
  return expected.flatMap(({ span: { key }, ticked, dueAt }): Problem[] => {
    const { open, error } = snapshot.record(pipeline, key);
    const isLoaded = snapshot.isLoaded(pipeline, key);
    const problem = (kind: Problem['kind'], message: string): Problem[] => [
      { pipeline: pipeline.name, key, kind, message },
    ];

    if (!isLoaded && dueAt !== undefined) {
      const status = open[0] ? (open[0].why ?? open[0].state) : error ? `failed: ${error}` : 'missing';
      return problem('overdue', `was due at ${iso(dueAt)}, and is not loaded (${status})`);
    }
    if (!ticked || open.length > 0) return [];
    if (error !== undefined) return problem('failed', error);
    return isLoaded ? [] : problem('missing', 'a tick should have loaded it');
  });
}
