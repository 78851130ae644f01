import { formatDuration, parseDuration } from '../../core/time/duration.js';
import { blaming } from '../../core/errors.js';
import { Window, type QuotaUse } from '../../core/plan/forecast.js';
import { paramsJsonSchema } from '../../core/define/params.js';
import { quotasOf, type Pipeline } from '../../core/define/pipeline.js';
import { uniqueQuotas, type Quota } from '../../core/define/quota.js';
import type * as report from '../../core/api/reports.js';
import type { Attribution } from '../../core/api/request.js';
import { iso, plural } from '../../core/text.js';
import { commandToFill, deployedSchedule, nextTicks, type ScheduleState } from '../../core/time/ticks.js';
import { workflowIds } from '../../protocol.js';
import { now as readClock } from '../../store/database.js';
import { eventsOfPipeline, recordEvent } from '../../store/events.js';
import { deleteRecordsBefore, readRuns, readRunStatistics } from '../../store/history.js';
import { schemaVersion } from '../../store/migrate.js';
import { registrations } from '../../store/pipelines.js';
import { readQuotaUse } from '../../store/quotas.js';
import { readSchedules } from '../../store/schedules.js';
import { countWorkers } from '../../store/workers.js';
import { findAllProblems } from '../../project/problems.js';
import type { Project } from '../project.js';

const isoOrNull = (instant: number | null | undefined): string | null =>
  instant == null ? null : iso(instant);

export async function list(project: Project): Promise<{ pipelines: report.PipelineInfo[] }> {
  const { config, db } = project;
  const now = await readClock(db);
  const isDeployed = (await schemaVersion(db)) > 0;
  const known = isDeployed ? await registrations(db) : undefined;
  const schedules = isDeployed ? await readSchedules(db) : undefined;
  return {
    pipelines: config.pipelines.map((pipeline) => {
      const schedule = schedules?.get(pipeline.name);
      const deployed = Boolean(known?.has(pipeline.name) && (schedule || !pipeline.schedule));
      return describePipeline(pipeline, deployed, schedule, now);
    }),
  };
}

export function describePipeline(
  pipeline: Pipeline,
  deployed: boolean,
  state: ScheduleState | undefined,
  now: number,
): report.PipelineInfo {
  const { name, calendar, concurrency, version } = pipeline;
  const schedule = state ?? (pipeline.schedule && deployedSchedule(pipeline, now));
  return {
    ...{
      name,
      unit: calendar.unit,
      zone: calendar.zone,
      since: calendar.first.key,
      concurrency,
      version,
      deployed,
    },
    newestComplete: calendar.newestComplete(now)?.key ?? null,
    deadline: pipeline.deadline?.text ?? null,
    defaultPartitions: pipeline.defaultPartitions?.slice() ?? null,
    after: pipeline.after.map(({ name }) => name),
    steps: pipeline.steps.map(({ name }) => name),
    targets: pipeline.outputs.map(({ id }) => id),
    quotas: uniqueQuotas(quotasOf(pipeline)).map(({ name }) => name),
    params: paramsJsonSchema(pipeline) ?? null,
    schedule: schedule
      ? {
          ...{ cron: schedule.cron, zone: schedule.zone, paused: schedule.paused },
          catchupWindow: formatDuration(schedule.catchupWindow),
          next: nextTicks(pipeline, schedule, now),
        }
      : null,
  };
}

export async function history(
  project: Project,
  given: Pipeline | string,
  { key, limit = 1000 }: { key?: string; limit?: number } = {},
): Promise<report.History> {
  const { name, calendar } = project.pipeline(given);
  if (key !== undefined) blaming('key', () => calendar.parse(key));
  const db = await project.deployedDb();
  const id = await project.id();
  const runs = (await readRuns(db, name, key, limit)).map(
    ({ run, params, startedAt, endedAt, ...rest }): report.RunRecord => {
      const workflowId = workflowIds.run(id, name, rest.key, run);
      return {
        ...{ id: `${id}-${run}`, ...rest, workflowId },
        params: JSON.parse(params) as Record<string, unknown>,
        startedAt: isoOrNull(startedAt),
        endedAt: isoOrNull(endedAt),
        url: startedAt === null && rest.state !== 'waiting' ? null : project.link(workflowId),
      };
    },
  );
  return { pipeline: name, runs, events: await eventsOfPipeline(db, name, key, limit) };
}

export async function quotas(project: Project): Promise<{ quotas: report.QuotaStatus[] }> {
  const { config } = project;
  const db = await project.deployedDb();
  const describe = async (quota: Quota): Promise<report.QuotaStatus> =>
    describeQuota(quota, await readQuotaUse(db, quota, 3), await readClock(db));
  return { quotas: await Promise.all(config.quotas.map(describe)) };
}

const TIMELINE_STEPS = 96;

function describeQuota(quota: Quota, { grants, heldUntil }: QuotaUse, now: number): report.QuotaStatus {
  const window = new Window(quota);
  const timeline: report.QuotaStatus['timeline'] = [];
  for (let step = TIMELINE_STEPS, next = 0; step >= 0; step--) {
    const at = Math.round(now - (2 * quota.per * step) / TIMELINE_STEPS);
    for (let grant = grants[next]; grant && grant.at <= at; grant = grants[++next])
      window.grant(grant.at, grant.amount, grant.live);
    window.roomAt(at, true);
    timeline.push({ at: iso(at), used: window.used });
  }
  return {
    ...{
      name: quota.name,
      limit: quota.limit,
      per: formatDuration(quota.per),
      reserve: quota.reserve,
      resets: quota.resetZone,
    },
    used: window.used,
    usedByLive: window.usedByLive,
    left: window.roomAt(now, true),
    leftForBackfills: window.roomAt(now, false),
    freesAt: isoOrNull(window.nextFreeAt),
    heldUntil: heldUntil > now ? iso(heldUntil) : null,
    timeline,
  };
}

export async function check(project: Project): Promise<report.CheckReport> {
  const { pipelines } = project.config;
  const problems = await findAllProblems(await project.deployedDb(), pipelines);
  const fixes = pipelines.flatMap(({ name }) => {
    const keys = problems.filter(({ pipeline }) => pipeline === name).map(({ key }) => key);
    return keys.length > 0 ? [commandToFill(name, keys, '--missing --failed')] : [];
  });
  return { ok: problems.length === 0, problems, fixes };
}

export async function statistics(project: Project): Promise<report.RunStatistics> {
  const db = await project.deployedDb();
  return { workers: await countWorkers(db), pipelines: await readRunStatistics(db) };
}

export async function prune(
  project: Project,
  options: Attribution & { olderThan: string; dryRun?: boolean },
): Promise<report.PruneReport> {
  const age = blaming('olderThan', () => parseDuration(options.olderThan));
  const author = project.author(options);
  const db = await project.deployedDb();
  const before = new Date(Math.max((await readClock(db)) - age, 0));
  return db.transaction(
    async (session) => {
      const counts = await deleteRecordsBefore(session, before);
      const detail = `${plural(counts.runs, 'run')} that ended before ${before.toISOString()}`;
      await recordEvent(session, { ...author, action: 'prune', detail });
      return { before: before.toISOString(), ...counts };
    },
    { rollBack: options.dryRun },
  );
}
