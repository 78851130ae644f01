import type { MissedTick, PipelineStatus } from '../../core/api/reports.js';
import type { Selection } from '../../core/api/request.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import type { LedgerView } from '../../core/plan/ledger-view.js';
import {
  extentOf,
  parseSelection,
  periodsWithin,
  refuseBackwards,
  withMembers,
} from '../../core/plan/selection.js';
import { statusOf } from '../../core/plan/states.js';
import { iso } from '../../core/text.js';
import type { Period, TimeRange } from '../../core/time/calendar.js';
import { dueAt, duePartition } from '../../core/time/deadline.js';
import { commandToFill } from '../../core/time/ticks.js';
import { now as readClock, type Db } from '../../store/database.js';
import { readLedger } from '../../store/ledger.js';
import { everyMember } from '../../store/members.js';
import { whyNoWorker } from '../../store/progress.js';
import { readTicks } from '../../store/schedules.js';
import type { Project } from '../project.js';

const MISSED_TICKS_SHOWN = 20;

export async function status(
  project: Project,
  given: Pipeline | string,
  selection: Pick<Selection, 'from' | 'to' | 'only'> = {},
): Promise<PipelineStatus> {
  const pipeline = project.pipeline(given);
  const { name, calendar } = pipeline;
  const { only } = selection;
  const { from, to } = parseSelection(pipeline, selection);
  refuseBackwards({ from, to });

  const db = await project.deployedDb();
  await project.reconcile();
  const now = await readClock(db);
  const periods = periodsWithin(
    calendar,
    from?.start ?? -Infinity,
    Math.min(to?.end ?? Infinity, calendar.loadableUntil(now)),
  );
  const range = extentOf(periods);
  const ledger = await readLedger(db, [pipeline], { range, members: only, now });
  // A member that has been removed keeps its record, which can be asked for by name.
  const selected = withMembers(pipeline, periods, only, ledger, only && (await everyMember(db, name)));
  const partitions = selected.map((partition) => statusOf(ledger, partition));
  const counts = { done: 0, running: 0, waiting: 0, failed: 0, missing: 0, stale: 0, partial: 0, lost: 0 };
  for (const { state } of partitions) counts[state]++;

  const newest = selected.findLast((partition) => ledger.isWhole(partition))?.period;
  return {
    pipeline: name,
    unit: calendar.unit,
    zone: calendar.zone,
    counts,
    partitions,
    newestLoaded: newest ? { key: newest.key, end: iso(newest.end) } : null,
    due: await readDue(db, pipeline, only, now),
    openFrom: calendar.open ? calendar.at(calendar.completeUntil(now)).key : null,
    noWorker: await whyNoWorker(db, name),
    missedTicks: await readMissedTicks(db, pipeline, range, (period) =>
      isLoaded(ledger, pipeline, period, only),
    ),
  };
}

/** Whether every member that was expected to load a period has. */
function isLoaded(
  ledger: LedgerView,
  pipeline: Pipeline,
  period: Period,
  only: readonly string[] | undefined,
): boolean {
  const members = only ?? ledger.membersBy(pipeline, period.end);
  return members.every((member) => ledger.isWhole({ pipeline, member, period }));
}

async function readDue(
  db: Db,
  pipeline: Pipeline,
  only: readonly string[] | undefined,
  now: number,
): Promise<PipelineStatus['due']> {
  const { calendar, deadline } = pipeline;
  const due = duePartition(calendar, deadline, now);
  if (!due) return null;
  const ledger = await readLedger(db, [pipeline], { range: due, members: only, now, isDirect: true });
  const at = deadline ? dueAt(calendar, deadline, due) : calendar.completeAt(due);
  return { key: due.key, at: iso(at), loaded: isLoaded(ledger, pipeline, due, only) };
}

async function readMissedTicks(
  db: Db,
  { name, calendar }: Pipeline,
  { start, end }: TimeRange,
  isFilled: (period: Period) => boolean,
): Promise<MissedTick[]> {
  const forgottenUntil = (await readClock(db)) - calendar.availableFor;
  const missed = (await readTicks(db, name))
    .filter((tick) => tick.missed)
    .flatMap((tick): MissedTick[] => {
      const periods = calendar.between(Math.max(tick.start, start, forgottenUntil), Math.min(tick.end, end));
      const keys = periods.filter((period) => !isFilled(period)).map(({ key }) => key);
      if (keys.length === 0) return [];
      return [{ at: iso(tick.at), from: keys[0]!, to: keys.at(-1)!, fix: commandToFill(name, keys) }];
    });
  return missed.slice(-MISSED_TICKS_SHOWN);
}
