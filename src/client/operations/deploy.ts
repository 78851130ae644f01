import { InputError } from '../../core/errors.js';
import { parseParams } from '../../core/define/params.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import type { PipelineInfo } from '../../core/api/status.js';
import type { DeployReport } from '../../core/api/upkeep.js';
import type { Attribution } from '../../core/api/request.js';
import { nextTicks, scheduleWarnings } from '../../core/time/ticks.js';
import { workflowIds } from '../../protocol.js';
import { now as readClock, type Db } from '../../store/database.js';
import { recordEvent, type Author } from '../../store/events.js';
import { lockSchedule, notePaused, readSchedules, writeOffTicks } from '../../store/schedules.js';
import type { Temporal } from '../../project/temporal.js';
import { askAllMembers } from '../../project/register.js';
import { Redactor } from '../../core/redact.js';
import { newestLoads } from '../../store/ledger.js';
import { setFollowingPaused } from '../../store/news.js';
import { registrations } from '../../store/pipelines.js';
import type { Project } from '../project.js';
import { describePipelines } from './list.js';

export async function deploy(
  project: Project,
  options: Attribution & { dryRun?: boolean } = {},
): Promise<DeployReport> {
  const { dryRun = false } = options;
  const author = project.author(options);
  for (const pipeline of project.config.pipelines.filter((one) => one.schedule ?? one.followsUpstream)) {
    await parseParams(pipeline, {}).catch((error: Error) => {
      throw new InputError(
        `Pipeline '${pipeline.name}': params: A tick gives none, so each needs a default. ${error.message}`,
      );
    });
  }
  const { db } = project;
  // Nothing changes unless both servers answer.
  await readClock(db);
  await project.temporalClient();
  // A dry run is the real thing in a transaction that is rolled back, so it can't tell another story.
  if (dryRun) return db.transaction((session) => apply(project, session, author, true), { rollBack: true });
  return apply(project, db, author, false).finally(() => project.forget());
}

async function apply(project: Project, db: Db, author: Author, dryRun: boolean): Promise<DeployReport> {
  const { config } = project;
  const { merged, prepareAllTargets, prepareDatabase } = await import('../../project/prepare.js');
  const { applySchedule, deleteInTemporal, removeSchedule } = await import('../../project/schedules.js');
  const { compareZoneData } = await import('../../project/zones.js');
  const changes: string[] = [];
  const note = async (db: Db, detail: string, pipeline?: string): Promise<void> => {
    changes.push(detail);
    await recordEvent(db, { ...author, action: 'deploy', pipeline, detail });
  };

  const members = await askAllMembers(config, project.db, new Redactor(project.env));
  const { warnings } = await db.transaction(async (session) => {
    const temporalOf = (given: Db): Promise<Temporal> => project.temporalAsGiven(given);
    const ledger = await prepareDatabase(session, config, { by: 'deploy', members, temporalOf });
    const { changes, warnings } = merged([ledger, await prepareAllTargets(session, config, dryRun)]);
    for (const change of changes) await note(session, change);
    return { warnings };
  });
  const temporal = await project.temporalAsGiven(db);
  const now = await readClock(db);
  const scheduled = config.pipelines.filter(({ schedule }) => schedule);

  const schedules: DeployReport['schedules'] = [];
  const loadedUntil = await newestLoads(db);
  const inTemporal: Pipeline[] = [];
  for (const pipeline of scheduled) {
    await db.transaction(async (session) => {
      const { state, change } = await applySchedule(session, temporal, pipeline, dryRun);
      if (change) await note(session, change, pipeline.name);
      if (!change || !dryRun) inTemporal.push(pipeline);
      schedules.push({
        pipeline: pipeline.name,
        paused: state.paused,
        next: nextTicks(pipeline, state, now, loadedUntil.get(pipeline.name)),
      });
    });
  }
  for (const { renamedFrom } of dryRun ? [] : config.pipelines) {
    if (renamedFrom !== undefined) await deleteInTemporal(temporal, renamedFrom);
  }
  for (const name of (await readSchedules(db)).keys()) {
    if (scheduled.some((pipeline) => pipeline.name === name)) continue;
    await db.transaction(async (session) =>
      note(session, await removeSchedule(session, temporal, name, dryRun), name),
    );
  }

  for (const { name, follows, followsPaused } of (await registrations(db)).values()) {
    if (follows.length > 0) schedules.push({ pipeline: name, paused: followsPaused, next: [] });
  }

  warnings.push(...scheduled.flatMap((pipeline) => scheduleWarnings(pipeline, now)));
  warnings.push(...(await compareZoneData(temporal, inTemporal, now)));
  return { project: temporal.project, dryRun, changes, warnings, schedules };
}

export async function setSchedulePaused(
  project: Project,
  given: Pipeline | string,
  paused: boolean,
  options?: Attribution,
): Promise<PipelineInfo> {
  const pipeline = project.pipeline(given);
  const author = project.author(options);
  await (pipeline.followsUpstream ? pauseFollowing : pauseTicks)(project, pipeline, paused, author);
  return (await describePipelines(project, [pipeline]))[0]!;
}

async function pauseFollowing(
  project: Project,
  { name }: Pipeline,
  paused: boolean,
  author: Author,
): Promise<void> {
  const db = await project.deployedDb();
  if (!(await registrations(db, [name])).get(name)?.follows.length) {
    throw new InputError(`${name} has no schedule yet. Run 'tidemark deploy'.`, 'pipeline');
  }
  await db.transaction(async (session) => {
    if (!(await setFollowingPaused(session, name, paused))) return;
    await recordEvent(session, {
      ...author,
      action: `schedule ${paused ? 'pause' : 'resume'}`,
      pipeline: name,
    });
  });
}

async function pauseTicks(
  project: Project,
  pipeline: Pipeline,
  paused: boolean,
  author: Author,
): Promise<void> {
  const { name, calendar } = pipeline;
  const temporal = await project.temporal();
  await project.db.transaction(async (session) => {
    let schedule = await lockSchedule(session, name);
    if (!schedule || (await temporal.isSchedulePaused(name)) === undefined) {
      const problem = pipeline.schedule
        ? "has no schedule yet. Run 'tidemark deploy'."
        : 'has no schedule; it runs only by hand.';
      throw new InputError(`${name} ${problem}`, 'pipeline');
    }
    const now = await readClock(session);
    // Temporal throws buffered ticks away on a pause, and counts nothing.
    if (paused) schedule = await writeOffTicks(session, pipeline, schedule, now);
    await notePaused(session, calendar, schedule, { ...author, paused, now });

    const note = [author.actor, author.reason].filter(Boolean).join(': ');
    await temporal.call((client) => {
      const handle = client.schedule.getHandle(workflowIds.schedule(temporal.project, name));
      return paused ? handle.pause(note) : handle.unpause(note);
    });
  });
}
