import { z } from 'zod';
import type { PipelineStatus } from '../../core/api/status.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import { groupBy } from '../../core/group-by.js';
import { countStates, isSummable, periodsUntil, type Counts } from '../../core/plan/counts.js';
import type { LedgerView } from '../../core/plan/ledger-view.js';
import { statusOf } from '../../core/plan/states.js';
import { iso } from '../../core/text.js';
import { duePartition } from '../../core/time/deadline.js';
import type { RecordedTick } from '../../core/time/ticks.js';
import { UNITS } from '../../core/time/units.js';
import * as v from '../../core/validate.js';
import { now as readClock, type Db } from '../../store/database.js';
import { atOneMoment, readWindows, type Window } from '../../store/ledger-windows.js';
import { readAllMembers, readMembers } from '../../store/members.js';
import { countUnusual, readTallies, type Scope } from '../../store/tally.js';
import { readUnsettledTicks } from '../../store/ticks.js';
import { whyNoWorkers } from '../../store/workers.js';
import type { Project } from '../project.js';
import { describeDue, listMissedTicks, MISSED_TICKS_SHOWN, openFrom, status } from './status.js';

const overviewOptions = v.options({
  pipelines: z.array(z.string()).optional(),
  keys: z.int().min(0).max(1000).default(21),
});

/** Of a pipeline that has to be judged key by key, only so many are. The older ones count as missing. */
const MOST_JUDGED = 100_000;

interface Sums {
  counts: Counts;
  /** The start of the newest partition that is whole. */
  newest: number | null;
}

/** Every pipeline's status. Each counts all its partitions, and lists only the newest. */
export async function overview(
  project: Project,
  options: z.input<typeof overviewOptions> = {},
): Promise<{ pipelines: PipelineStatus[] }> {
  const { pipelines: names, keys } = v.validate('', overviewOptions, options);
  const pipelines = names?.map((name) => project.pipeline(name)) ?? project.config.pipelines;
  const db = await project.deployedDb();
  await project.reconcile();
  const summed = await atOneMoment(db, (session) => sumUpAll(session, pipelines, keys));
  const statuses: PipelineStatus[] = [];
  for (const pipeline of pipelines)
    statuses.push(summed.get(pipeline.name) ?? (await judge(project, pipeline, keys)));
  return { pipelines: statuses };
}

async function sumUpAll(
  db: Db,
  pipelines: readonly Pipeline[],
  keys: number,
): Promise<Map<string, PipelineStatus>> {
  const now = await readClock(db);
  const sums = await readSums(db, pipelines, now);
  const summable = pipelines.filter(({ name }) => sums.has(name));
  const unsettled = await readUnsettledTicks(db);
  const missedOf = ({ name }: Pipeline): RecordedTick[] =>
    (unsettled.get(name) ?? []).filter(({ missed }) => missed).slice(-MISSED_TICKS_SHOWN);
  const windows = summable.flatMap((pipeline) => {
    const due = duePartition(pipeline.calendar, pipeline.deadline, now) ?? [];
    const ranges = [listed(pipeline, now, keys), due, missedOf(pipeline)].flat();
    return ranges.map(({ start, end }) => ({ pipeline, start, end }));
  });
  const ledger = await readWindows(db, windows, now);
  const noWorker = await whyNoWorkers(db);
  return new Map(
    summable.map((pipeline) => {
      const { name } = pipeline;
      return [
        name,
        describe(pipeline, keys, sums.get(name)!, ledger, missedOf(pipeline), noWorker.get(name)),
      ];
    }),
  );
}

/** For those pipelines whose states can be told by sums. */
async function readSums(db: Db, pipelines: readonly Pipeline[], now: number): Promise<Map<string, Sums>> {
  const all = pipelines.map((pipeline): Scope => {
    const { calendar } = pipeline;
    const forgets = Number.isFinite(calendar.availableFor);
    const expired = forgets ? calendar.at(now - calendar.availableFor).start : undefined;
    return { pipeline, end: calendar.loadableUntil(now), expired };
  });
  const tallies = new Map((await readTallies(db, all)).map((tally) => [tally.name, tally]));
  const scopes = all.filter(({ pipeline }) => isSummable(pipeline, tallies.get(pipeline.name)!, now));
  const unusual = new Map(groupBy(await countUnusual(db, scopes), ({ name }) => name));
  const members = await readAllMembers(db);

  const sums = new Map<string, Sums>();
  for (const { pipeline, end, expired } of scopes) {
    const { name, calendar, each } = pipeline;
    const width = each ? (members.get(name)?.length ?? 0) : 1;
    const size = {
      all: width * periodsUntil(calendar, end),
      expired: expired === undefined ? undefined : width * periodsUntil(calendar, Math.min(expired, end)),
    };
    const tally = tallies.get(name)!;
    sums.set(name, { counts: countStates(size, tally, unusual.get(name) ?? []), newest: tally.newest });
  }
  return sums;
}

function listed(pipeline: Pipeline, now: number, keys: number): Window {
  const { calendar } = pipeline;
  const end = calendar.loadableUntil(now);
  return { pipeline, start: calendar.at(end - keys * UNITS[calendar.unit].longest).start, end };
}

function describe(
  pipeline: Pipeline,
  keys: number,
  { counts, newest }: Sums,
  ledger: LedgerView,
  missed: RecordedTick[],
  noWorker: string | undefined,
): PipelineStatus {
  const { name, calendar } = pipeline;
  const { start, end } = listed(pipeline, ledger.now, keys);
  const members = ledger.members(pipeline);
  const periods = calendar.between(start, end).slice(-keys);
  const loaded = newest === null ? undefined : calendar.at(newest);
  return {
    pipeline: name,
    unit: calendar.unit,
    zone: calendar.zone,
    counts,
    partitions: periods.flatMap((period) =>
      members.map((member) => statusOf(ledger, { pipeline, member, period })),
    ),
    newestLoaded: loaded ? { key: loaded.key, end: iso(loaded.end) } : null,
    due: describeDue(pipeline, ledger, undefined),
    openFrom: openFrom(calendar, ledger.now),
    noWorker: noWorker ?? null,
    missedTicks: listMissedTicks(pipeline, missed, { start: calendar.first.start, end }, ledger, undefined),
  };
}

async function judge(project: Project, pipeline: Pipeline, keys: number): Promise<PipelineStatus> {
  const { calendar, name, each } = pipeline;
  const width = (each && (await readMembers(project.db, [name])).length) || 1;
  const earliest = calendar.at(
    Math.max(
      calendar.first.start,
      (await readClock(project.db)) - (MOST_JUDGED / width) * UNITS[calendar.unit].longest,
    ),
  );
  const judged = await status(project, pipeline, { from: earliest.key });
  judged.counts.missing += width * periodsUntil(calendar, earliest.start);
  judged.partitions = keys === 0 ? [] : judged.partitions.slice(-keys * width);
  return judged;
}
