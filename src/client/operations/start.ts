import { InputError, UnreachableError } from '../../core/errors.js';
import type { Plan, PlanStage } from '../../core/api/reports.js';
import type { StartOptions } from '../../core/api/request.js';
import { validate } from '../../core/validate.js';
import { createBackfill, newBackfillId, stageOf, type NewRun } from '../../store/backfills.js';
import { now as readClock } from '../../store/database.js';
import { requireDeployed } from '../../store/pipelines.js';
import type { Backfill } from '../../core/api/tidemark.js';
import type { Project } from '../project.js';
import { backfillHandle } from './backfill.js';
import { liveKey } from './plan.js';
import { parseStartTime, startOptions } from './request.js';

/** Enough in a row to tell a bad key from a bad day, and few enough to spare the quota. */
const MAX_FAILURES = 5;

export async function start(project: Project, plan: Plan, options: StartOptions = {}): Promise<Backfill> {
  const {
    id = newBackfillId(plan.cause),
    maxFailures = MAX_FAILURES,
    at,
  } = validate('', startOptions, options);
  const author = project.author(options);
  const stages = [...plan.upstream, plan, ...plan.downstream];
  const pipelines = stages.map((stage) => project.pipeline(stage.pipeline));
  const pipeline = project.pipeline(plan.pipeline);

  const db = await project.deployedDb();
  await requireDeployed(db, pipelines);
  // Nothing is stored unless Temporal answers.
  const temporal = await project.temporal();
  const now = await readClock(db);
  const startsAt = Math.max(
    now,
    at === undefined ? Date.parse(plan.at ?? '') || now : parseStartTime(pipeline, at, now),
  );

  const runs = stages.flatMap((stage, index) => {
    const live = liveKey(pipelines[index]!, plan.cause, stage, startsAt);
    return stage.run.map(({ key, start, end, replaces }): NewRun => ({
      ...{ key, replaces, start: Date.parse(start), end: Date.parse(end) },
      stage: index,
      live: key === live,
    }));
  });
  const backfill = await createBackfill(db, {
    ...{ id, pipeline: pipeline.name, cause: plan.cause, maxFailures, startsAt, runs, ...author },
    stages: stages.map(({ concurrency, params }, index) => stageOf(pipelines[index]!, concurrency, params)),
    skipped: countSkipped(stages),
  });
  if (backfill.pipeline !== pipeline.name)
    throw new InputError(`The id '${id}' belongs to a backfill of ${backfill.pipeline}.`, 'id');

  await temporal.launch(backfill).catch((error: unknown) => {
    if (!(error instanceof UnreachableError)) throw error;
    throw new UnreachableError(
      `${error.message} ${id} is stored, and a worker will start it once the server is back.`,
    );
  });
  return backfillHandle(project, id);
}

function countSkipped(stages: PlanStage[]): { why: string; count: number }[] {
  const counts = new Map<string, number>();
  for (const { why } of stages.flatMap(({ skipped }) => skipped)) {
    const [kind = why] = why.split(':');
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  return [...counts].map(([why, count]) => ({ why, count }));
}
