import type { Period } from '../../core/time/calendar.js';
import { InputError } from '../../core/errors.js';
import { stageCost } from '../../core/plan/forecast.js';
import { canonicalJson, parseParams, storableParams } from '../../core/define/params.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import { Planner, type PlanSettings } from '../../core/plan/planner.js';
import type { Plan, PlanStage } from '../../core/api/reports.js';
import type { PlanRequest, Selection } from '../../core/api/request.js';
import * as select from '../../core/plan/selection.js';
import type { LedgerView } from '../../core/plan/ledger-view.js';
import { iso } from '../../core/text.js';
import { validate } from '../../core/validate.js';
import { findBackfill } from '../../store/backfills.js';
import { now as readClock, type Db } from '../../store/database.js';
import { readLedger } from '../../store/ledger.js';
import { requireDeployed } from '../../store/pipelines.js';
import { noSuchBackfill } from '../../store/steering.js';
import type { Project } from '../project.js';
import { estimate } from './estimate.js';
import { expandConf, parseStartTime, planRequest } from './request.js';

export async function plan(
  project: Project,
  given: Pipeline | string,
  cause: 'trigger' | 'backfill',
  asked: PlanRequest = {},
): Promise<Plan> {
  const pipeline = project.pipeline(given);
  const request = expandConf(pipeline, validate('', planRequest, asked));
  const { rerun = false, reverse = false, concurrency } = request;
  select.parseSelection(pipeline.calendar, request);
  if (concurrency !== undefined && concurrency > pipeline.concurrency) {
    throw new InputError(
      `Expected a concurrency of at most ${pipeline.concurrency}, which is ${pipeline.name}'s own, got ${concurrency}.`,
      'concurrency',
    );
  }
  const isWidened = request.upstream || request.downstream;
  const others = isWidened ? project.config.pipelines.filter(({ name }) => name !== pipeline.name) : [];
  const paramsOf = await readParams(pipeline, request, others);

  const db = await project.deployedDb();
  await requireDeployed(db, [pipeline]);
  const now = await readClock(db);
  const at = request.at === undefined ? null : parseStartTime(pipeline, request.at, now);
  const selection =
    cause === 'trigger' && select.isEmpty(request) ? defaultSelection(pipeline, now) : request;
  const candidates = select.candidates(pipeline.calendar, selection, now);
  const ledger = await readLedger(
    db,
    [pipeline, ...others],
    isWidened ? undefined : select.extentOf(candidates),
  );
  const periods = await filterSelection(db, pipeline, candidates, selection, ledger);

  // Selecting a loaded partition by its state is asking for it again.
  const wish = {
    pipeline,
    periods,
    reloads: () => cause === 'trigger' || rerun || select.hasFilter(selection),
  };
  const planner = new Planner({ ledger, now, reverse, concurrency, paramsOf });
  const upstream = request.upstream ? planner.upstream(wish, others, rerun) : [];
  const main = planner.stage(wish);
  const downstream = request.downstream ? planner.downstream(wish, others) : [];

  const stages = [...upstream, main, ...downstream];
  const total = stages.reduce((sum, { run }) => sum + run.length, 0);
  select.refuseTooMany(total);
  const work = stages.map(({ pipeline, concurrency, run }) => ({
    stage: stageCost(project.pipeline(pipeline), concurrency),
    remaining: run.length,
  }));
  const live = total === 1 && liveKey(pipeline, cause, main, now) !== undefined;
  const forecast = await estimate(db, { work, now, startsAt: at ?? now, live });
  return { ...main, ...forecast, cause, upstream, downstream, total, at: at === null ? null : iso(at) };
}

/** A trigger of the newest complete partition is live, like a tick's run. */
export function liveKey(
  { calendar }: Pipeline,
  cause: Plan['cause'],
  { run }: PlanStage,
  now: number,
): string | undefined {
  const newest = cause === 'trigger' ? calendar.newestComplete(now)?.key : undefined;
  return run.find(({ key }) => key === newest)?.key;
}

export async function filterSelection(
  db: Db,
  pipeline: Pipeline,
  candidates: Period[],
  selection: Selection,
  ledger: LedgerView,
): Promise<Period[]> {
  const periods = select.applyFilters(pipeline, candidates, selection, ledger);
  const { writtenBy } = selection;
  // The ledger remembers a backfill that has been pruned, so only an id that matches nothing is looked up.
  if (writtenBy !== undefined && periods.length === 0 && !(await findBackfill(db, writtenBy)))
    throw noSuchBackfill(writtenBy);
  return periods;
}

function defaultSelection({ calendar, defaultPartitions }: Pipeline, now: number): Selection {
  return { keys: defaultPartitions ?? [(calendar.newestComplete(now) ?? calendar.first).key] };
}

/** The pipeline that was asked for gets the params. The others in a widened plan run with their defaults. */
async function readParams(
  pipeline: Pipeline,
  request: PlanRequest,
  others: readonly Pipeline[],
): Promise<PlanSettings['paramsOf']> {
  const given = storableParams(pipeline, request.params ?? {}, request.textParams);
  const own = { given, canonical: canonicalJson(await parseParams(pipeline, given)) };
  const defaults = await Promise.allSettled(others.map((other) => parseParams(other, {})));
  return (wanted) => {
    const parsed = defaults[others.indexOf(wanted)];
    if (!parsed) return own;
    if (parsed.status === 'rejected') throw parsed.reason;
    return { given: {}, canonical: canonicalJson(parsed.value) };
  };
}
