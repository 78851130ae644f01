import { dueAt, duePartition } from '../../core/time/deadline.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import type { MissedTick, PipelineStatus } from '../../core/api/reports.js';
import { extentOf, parseSelection, refuseBackwards, periodsWithin } from '../../core/plan/selection.js';
import { iso } from '../../core/text.js';
import { commandToFill, keysOf } from '../../core/time/ticks.js';
import { now as readClock } from '../../store/database.js';
import { readLedger } from '../../store/ledger.js';
import { readTicks } from '../../store/schedules.js';
import type { Project } from '../project.js';

const MISSED_TICKS_SHOWN = 20;

export async function status(
  project: Project,
  given: Pipeline | string,
  range: { from?: string; to?: string } = {},
): Promise<PipelineStatus> {
  const pipeline = project.pipeline(given);
  const { name, calendar, deadline } = pipeline;
  const { from, to } = parseSelection(calendar, range);
  refuseBackwards({ from, to });

  const db = await project.deployedDb();
  await project.reconcile();
  const now = await readClock(db);
  const periods = periodsWithin(
    calendar,
    from?.start ?? -Infinity,
    Math.min(to?.end ?? Infinity, calendar.completeUntil(now)),
  );
  const ledger = await readLedger(db, [pipeline], extentOf(periods));
  const partitions = periods.map((period) => ledger.status(pipeline, period));
  const counts = { done: 0, running: 0, waiting: 0, failed: 0, missing: 0, stale: 0 };
  for (const { state } of partitions) counts[state]++;

  const newest = periods.findLast(({ key }) => ledger.isLoaded(pipeline, key));
  const due = duePartition(calendar, deadline, now);
  const { start, end } = extentOf(periods);
  const missedTicks = (await readTicks(db, name)).flatMap((tick): MissedTick[] => {
    const inRange = tick.missed
      ? keysOf(calendar, { start: Math.max(tick.start, start), end: Math.min(tick.end, end) })
      : [];
    const keys = inRange.filter((key) => !ledger.isLoaded(pipeline, key));
    return keys.length > 0
      ? [{ at: iso(tick.at), from: keys[0]!, to: keys.at(-1)!, fix: commandToFill(name, keys) }]
      : [];
  });

  return {
    ...{ pipeline: name, unit: calendar.unit, zone: calendar.zone, counts, partitions },
    newestLoaded: newest ? { key: newest.key, end: iso(newest.end) } : null,
    due: due
      ? {
          key: due.key,
          at: iso(deadline ? dueAt(deadline, due) : due.end + calendar.settle),
          loaded: (await readLedger(db, [pipeline], due)).isLoaded(pipeline, due.key),
        }
      : null,
    missedTicks: missedTicks.slice(-MISSED_TICKS_SHOWN),
  };
}
