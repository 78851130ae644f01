import {
  expectedCost,
  forecast,
  type QuotaUse,
  type StageCost,
  type Workload,
} from '../../core/plan/forecast.js';
import { uniqueQuotas } from '../../core/define/quota.js';
import type { Forecast } from '../../core/api/reports.js';
import { unfinishedBackfills } from '../../store/backfills.js';
import type { Db } from '../../store/database.js';
import { unfinishedStages, recentCosts } from '../../store/progress.js';
import { readQuotaUse } from '../../store/quotas.js';

interface Pending {
  stage: StageCost;
  remaining: number;
  /** Requests that its unfinished runs have made already. */
  requests?: number;
}

export interface Question {
  /** The stages of a plan, or the id of a backfill that is under way. */
  work: Pending[] | string;
  now: number;
  startsAt: number;
  live: boolean;
}

/** Gathers what a forecast needs: recent costs, the quotas' use, and the other backfills in the queue. */
export async function estimate(db: Db, { work, now, startsAt, live }: Question): Promise<Forecast> {
  const backfills = new Map((await unfinishedBackfills(db)).map((backfill) => [backfill.id, backfill]));
  const unfinished = (await unfinishedStages(db)).flatMap(({ backfill: id, stage, ...counts }) => {
    const backfill = backfills.get(id);
    return backfill ? [{ id, startsAt: backfill.startsAt, stage: backfill.stages[stage]!, ...counts }] : [];
  });
  const own: Pending[] = typeof work === 'string' ? unfinished.filter(({ id }) => id === work) : work;
  const quotas = uniqueQuotas(own.flatMap(({ stage }) => stage.quotas));
  const competes = ({ pipeline, quotas: theirs }: StageCost): boolean =>
    own.some(({ stage }) => stage.pipeline === pipeline) ||
    theirs.some((quota) => quotas.some(({ name }) => name === quota.name));
  const queue = unfinished.filter(({ id, stage }) => id !== work && competes(stage));

  const weigh = async ({ stage, remaining, requests = 0 }: Pending): Promise<Workload> => {
    const cost = expectedCost(stage, await recentCosts(db, stage.pipeline));
    const paid = cost.requests > 0 ? requests / cost.requests : 0;
    return { stage, cost, count: Math.max(remaining - paid, Math.min(remaining, 0.1)) };
  };
  const use = new Map<string, QuotaUse>();
  for (const quota of quotas) use.set(quota.name, await readQuotaUse(db, quota, 1));
  const rivals = await Promise.all(
    queue.filter((other) => other.startsAt <= Math.max(now, startsAt)).map(weigh),
  );

  return {
    ...forecast({ work: await Promise.all(own.map(weigh)), rivals, use, now, startsAt, live }),
    queue: queue.map(({ id, stage, remaining }) => ({ id, pipeline: stage.pipeline, remaining })),
  };
}
