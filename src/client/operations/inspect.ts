import { formatDuration, parseDuration } from '../../core/time/duration.js';
import { blaming } from '../../core/errors.js';
import { paramsJsonSchema } from '../../core/define/params.js';
import { quotasOf, type Pipeline } from '../../core/define/pipeline.js';
import { uniqueQuotas } from '../../core/define/quota.js';
import type { History, RunRecord } from '../../core/api/backfills.js';
import type { CheckReport, PipelineInfo, Problem } from '../../core/api/status.js';
import type { PruneReport, RunStatistics } from '../../core/api/upkeep.js';
import type { Attribution } from '../../core/api/request.js';
import { iso, plural } from '../../core/text.js';
import { commandToFill, deployedSchedule, nextTicks, type ScheduleState } from '../../core/time/ticks.js';
import { workflowIds } from '../../protocol.js';
import { now as readClock } from '../../store/database.js';
import { eventsOfPipeline, recordEvent } from '../../store/events.js';
import { filesOfRuns } from '../../store/files-read.js';
import { deleteRecordsBefore, readRuns, readRunStatistics } from '../../store/history.js';
import { SCHEMA_VERSION, schemaVersion } from '../../store/migrate.js';
import { differenceFrom, registrations, type Registration } from '../../store/pipelines.js';
import { countHeld } from '../../store/progress.js';
import { newestLoads } from '../../store/ledger.js';
import { groupBy } from '../../core/group-by.js';
import { readAllMembers } from '../../store/members.js';
import { labelOf, withMember } from '../../core/define/members.js';
import { UPSTREAM } from '../../core/define/options.js';
import { UNITS } from '../../core/time/units.js';
import { readSchedules } from '../../store/schedules.js';
import { countWorkers } from '../../store/workers.js';
import { findAllProblems, findProblemsOfFollowers } from '../../project/problems.js';
import { describeLoss } from '../../project/lost-schedules.js';
import { dropExpiredShelves, measureAllShelves } from '../../store/shelves.js';
import type { Project } from '../project.js';
import { findLostSchedules } from './lost-schedules.js';
import { parseLimit, parseOptionalLabel } from './request.js';

const isoOrNull = (instant: number | null | undefined): string | null =>
  instant == null ? null : iso(instant);

export async function list(project: Project): Promise<{ pipelines: PipelineInfo[] }> {
  return { pipelines: await describePipelines(project, project.config.pipelines) };
}

/** It works before the first deploy, and before an upgrade's, too. */
export async function describePipelines(
  project: Project,
  pipelines: readonly Pipeline[],
): Promise<PipelineInfo[]> {
  const { db } = project;
  const now = await readClock(db);
  if ((await schemaVersion(db)) < SCHEMA_VERSION)
    return pipelines.map((pipeline) => describePipeline(pipeline, {}, now));
  const known = await registrations(db);
  const schedules = await readSchedules(db);
  const members = await readAllMembers(db);
  const lost = await findLostSchedules(project);
  const loadedUntil = await newestLoads(db);
  return pipelines.map((pipeline) => {
    const { name } = pipeline;
    const deployment = {
      registration: known.get(name),
      schedule: schedules.get(name),
      isLost: lost.has(name),
      members: members.get(name),
      loadedUntil: loadedUntil.get(name),
    };
    return describePipeline(pipeline, deployment, now);
  });
}

interface Deployment {
  registration?: Registration | undefined;
  schedule?: ScheduleState | undefined;
  isLost?: boolean;
  members?: string[] | undefined;
  loadedUntil?: number | undefined;
}

function describePipeline(pipeline: Pipeline, deployment: Deployment, now: number): PipelineInfo {
  const { calendar, each } = pipeline;
  const { registration, members = [] } = deployment;
  const hasItsSchedule = pipeline.followsUpstream
    ? registration?.follows.length
    : !deployment.isLost && (deployment.schedule ?? !pipeline.schedule);
  return {
    name: pipeline.name,
    unit: calendar.unit,
    zone: calendar.zone,
    since: calendar.first.key,
    concurrency: pipeline.concurrency,
    version: pipeline.version,
    deployed: Boolean(registration && hasItsSchedule && differenceFrom(registration, pipeline) === undefined),
    newestComplete: calendar.newestComplete(now)?.key ?? null,
    deadline: pipeline.deadline?.text ?? null,
    defaultPartitions: pipeline.defaultPartitions?.slice() ?? null,
    after: pipeline.after.map(({ name }) => name),
    afterPrevious: pipeline.afterPrevious,
    batch: pipeline.batch ?? null,
    each: each ? { dimension: each.dimension, members } : null,
    open: calendar.open,
    snapshot: calendar.snapshot,
    availableFor:
      calendar.snapshot || calendar.availableFor === Infinity ? null : formatDuration(calendar.availableFor),
    steps: pipeline.steps.map(({ name }) => name),
    targets: pipeline.outputs.map(({ id }) => id),
    quotas: uniqueQuotas(quotasOf(pipeline)).map(({ name }) => name),
    params: paramsJsonSchema(pipeline) ?? null,
    schedule: describeSchedule(pipeline, deployment, now),
  };
}

function describeSchedule(pipeline: Pipeline, deployment: Deployment, now: number): PipelineInfo['schedule'] {
  const { zone, unit } = pipeline.calendar;
  if (pipeline.followsUpstream) {
    const paused = deployment.registration?.followsPaused ?? false;
    return { cron: UPSTREAM, zone, paused, catchupWindow: formatDuration(UNITS[unit].longest), next: [] };
  }
  const schedule = deployment.schedule ?? (pipeline.schedule && deployedSchedule(pipeline, now));
  if (!schedule) return null;
  return {
    cron: schedule.cron,
    zone: schedule.zone,
    paused: schedule.paused,
    catchupWindow: formatDuration(schedule.catchupWindow),
    next: deployment.isLost ? [] : nextTicks(pipeline, schedule, now, deployment.loadedUntil),
    ...(deployment.isLost && { lost: true }),
  };
}

export async function history(
  project: Project,
  given: Pipeline | string,
  options: { key?: string; limit?: number } = {},
): Promise<History> {
  const pipeline = project.pipeline(given);
  const { name } = pipeline;
  const { key, member } = parseOptionalLabel(pipeline, options.key);
  const limit = parseLimit('history', options.limit, 1000);
  const db = await project.deployedDb();
  const id = await project.id();
  const rows = await readRuns(db, name, { key, member }, limit);
  const files = await filesOfRuns(db, rows);
  const runs = rows.map((row): RunRecord => {
    const { uid, workflow, member, params, startedAt, endedAt, ...outcome } = row;
    const workflowId = workflowIds.run(id, workflow);
    const record: RunRecord = {
      id: `${id}-${uid}`,
      ...outcome,
      workflowId,
      params: JSON.parse(params) as Record<string, unknown>,
      startedAt: isoOrNull(startedAt),
      endedAt: isoOrNull(endedAt),
      url: startedAt === null && row.state !== 'waiting' ? null : project.link(workflowId),
    };
    if (files.has(uid)) record.files = files.get(uid);
    return withMember(record, member);
  });
  return { pipeline: name, runs, events: await eventsOfPipeline(db, name, key, limit) };
}

export async function check(project: Project): Promise<CheckReport> {
  const { pipelines } = project.config;
  const db = await project.deployedDb();
  const problems = await findAllProblems(db, pipelines);
  const placeOf = ({ pipeline, key, member }: Problem): string => `${pipeline} ${labelOf(key, member)}`;
  const overdue = new Set(problems.map(placeOf));
  for (const problem of await findProblemsOfFollowers(db, pipelines)) {
    if (!overdue.has(placeOf(problem))) problems.push(problem);
  }
  const fixes = [...groupBy(problems, ({ pipeline }) => pipeline)].flatMap(([name, own]) =>
    fixesFor(name, own),
  );
  const lost = [...(await findLostSchedules(project))];
  for (const pipeline of lost) {
    problems.push({ pipeline, key: '', kind: 'schedule_lost', message: describeLoss([pipeline]) });
  }
  if (lost.length > 0) fixes.unshift('tidemark deploy');
  return { ok: problems.length === 0, problems, fixes };
}

function fixesFor(pipeline: string, problems: Problem[]): string[] {
  const byFlags = groupBy(problems, ({ kind }) => (kind === 'stale' ? '--rerun' : '--missing --failed'));
  return [...byFlags].map(([flags, some]) =>
    commandToFill(pipeline, some.map(({ key }) => key).sort(), flags),
  );
}

export async function statistics(project: Project): Promise<RunStatistics> {
  const db = await project.deployedDb();
  return {
    workers: await countWorkers(db),
    held: await countHeld(db),
    pipelines: await readRunStatistics(db),
  };
}

export async function prune(
  project: Project,
  options: Attribution & { olderThan: string; dryRun?: boolean },
): Promise<PruneReport> {
  const age = blaming('olderThan', () => parseDuration(options.olderThan));
  const author = project.author(options);
  const db = await project.deployedDb();
  const before = new Date(Math.max((await readClock(db)) - age, 0));
  return db.transaction(
    async (session) => {
      await dropExpiredShelves(session);
      const counts = await deleteRecordsBefore(session, before);
      const detail = `${plural(counts.runs, 'run')} that ended before ${before.toISOString()}`;
      await recordEvent(session, { ...author, action: 'prune', detail });
      return { before: before.toISOString(), ...counts, shelved: await measureAllShelves(session) };
    },
    { rollBack: options.dryRun },
  );
}
