import type { RunCost } from '../core/plan/forecast.js';
import type { BackfillDetails, BackfillSummary } from '../core/api/reports.js';
import { BACKFILL_COLUMNS, type BackfillRow } from './backfills.js';
import type { Db } from './database.js';

export type RunCounts = Pick<
  BackfillSummary,
  | 'total'
  | 'done'
  | 'failed'
  | 'running'
  | 'cancelled'
  | 'reloaded'
  | 'changed'
  | 'requests'
  | 'first'
  | 'last'
> & { active: (BackfillDetails['active'][number] & { live: boolean; resumeAt: number | null })[] };

export async function countRuns(db: Db, { id, pipeline }: BackfillRow): Promise<RunCounts> {
  const [counts] = await db.query<RunCounts>(
    `select count(*) as total,
       count(*) filter (where state = 'done') as done,
       count(*) filter (where state = 'running') as running,
       count(*) filter (where state = 'cancelled') as cancelled,
       count(*) filter (where result in ('changed', 'unchanged')) as reloaded,
       count(*) filter (where result = 'changed') as changed,
       coalesce(sum(requests), 0) as requests,
       min(key collate "C") filter (where pipeline = $2) as first,
       max(key collate "C") filter (where pipeline = $2) as last,
       coalesce(json_agg(json_build_object('pipeline', pipeline, 'key', key, 'error', error) order by stage, starts_at)
         filter (where state = 'failed'), '[]') as failed,
       coalesce(json_agg(json_build_object('pipeline', pipeline, 'key', key, 'state', state, 'step', step, 'why', why,
           'live', live, 'resumeAt', floor(extract(epoch from resume_at) * 1000)) order by id)
         filter (where state in ('running', 'waiting')), '[]') as active
     from _tidemark.runs where backfill = $1 and not retried`,
    [id, pipeline],
  );
  return counts!;
}

/** Those that have not ended, then the newest of the rest. */
export function listBackfills(
  db: Db,
  pipeline: string | undefined,
  onlyUnfinished: boolean,
  limit: number,
): Promise<BackfillRow[]> {
  return db.query(
    `select ${BACKFILL_COLUMNS} from _tidemark.backfills
     where ($1::text is null or pipeline = $1) and (ended_at is null or not $2)
     order by ended_at is null desc, created_at desc limit $3`,
    [pipeline, onlyUnfinished, limit],
  );
}

export interface UnfinishedStage {
  backfill: string;
  stage: number;
  remaining: number;
  /** Requests that its unfinished runs have made already. */
  requests: number;
}

export function unfinishedStages(db: Db): Promise<UnfinishedStage[]> {
  return db.query(
    `select backfill, stage, count(*) as remaining, sum(requests) as requests
     from _tidemark.runs
     where backfill = any (array(select id from _tidemark.backfills where state = 'active' and ended_at is null))
       and ended_at is null
     group by backfill, stage order by backfill, stage`,
  );
}

/** What the pipeline's latest loads cost. */
export function recentCosts(db: Db, pipeline: string): Promise<RunCost[]> {
  return db.query(
    `select requests, spent, worked_ms as ms from _tidemark.runs
     where pipeline = $1 and ended_at is not null and result <> 'shared' order by ended_at desc limit 100`,
    [pipeline],
  );
}
