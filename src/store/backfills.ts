import { randomBytes } from 'node:crypto';
import type { Period } from '../core/time/calendar.js';
import type { Cause } from '../core/define/context.js';
import { stageCost, type StageCost } from '../core/plan/forecast.js';
import type { Pipeline } from '../core/define/pipeline.js';
import { plural } from '../core/text.js';
import type { Progress } from '../protocol.js';
import { raiseAlert } from './alerts.js';
import type { Db, Session } from './database.js';
import { ENGINE, recordEvent, type Author } from './events.js';

/** One pipeline's part of a stored plan. It is enough to run and to estimate it without the config. */
export interface Stage extends StageCost {
  /** As given, in JSON. The worker applies the schema. */
  params: string;
  firstStep: string;
}

export interface BackfillRow extends Author {
  id: string;
  pipeline: string;
  cause: Cause;
  state: 'active' | 'paused' | 'cancelling' | 'done' | 'failed' | 'cancelled';
  stages: Stage[];
  skipped: { why: string; count: number }[];
  pausedItself: string | null;
  round: number;
  launched: boolean;
  createdAt: number;
  startsAt: number;
  endedAt: number | null;
  now: number;
}

export interface NewRun extends Period {
  stage: number;
  live: boolean;
  replaces: number | null;
}

export interface NewBackfill extends Pick<
  BackfillRow,
  'id' | 'pipeline' | 'cause' | 'stages' | 'skipped' | 'actor' | 'reason' | 'startsAt'
> {
  maxFailures: number;
  /** In the order they will start. */
  runs: NewRun[];
}

export const BACKFILL_COLUMNS = `id, pipeline, cause, state, stages, skipped, actor, reason, round, launched,
  paused_itself as "pausedItself", created_at as "createdAt", starts_at as "startsAt", ended_at as "endedAt",
  clock_timestamp() as now`;

export function newBackfillId(prefix: string): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`;
}

export function stageOf(pipeline: Pipeline, concurrency: number, params: object): Stage {
  return {
    ...stageCost(pipeline, concurrency),
    params: JSON.stringify(params),
    firstStep: pipeline.steps[0]!.name,
  };
}

/** Stores a plan. If its id is taken, nothing is stored and the earlier backfill is returned. */
export function createBackfill(db: Db, backfill: NewBackfill): Promise<BackfillRow> {
  const { id, pipeline, stages, runs, actor, reason } = backfill;
  return db.transaction(async (session) => {
    const [created] = await session.query<BackfillRow>(
      `insert into _tidemark.backfills
         (id, pipeline, cause, stages, skipped, actor, reason, max_failures, starts_at, state, ended_at)
       values ($1, $2, $3, $4, $5, $6, $7, $8, $9, case when $10 then 'done' else 'active' end, case when $10 then now() end)
       on conflict do nothing returning ${BACKFILL_COLUMNS}`,
      [
        ...[
          id,
          pipeline,
          backfill.cause,
          JSON.stringify(stages),
          JSON.stringify(backfill.skipped),
          actor,
          reason,
        ],
        ...[backfill.maxFailures, new Date(backfill.startsAt), runs.length === 0],
      ],
    );
    if (!created) return (await findBackfill(session, id))!;

    await session.query(
      `insert into _tidemark.runs (backfill, stage, pipeline, key, starts_at, ends_at, live, replaces)
       select $1, stage, ($2::text[])[stage + 1], key, to_timestamp(start / 1000), to_timestamp("end" / 1000), live, replaces
       from rows from (json_to_recordset($3)
         as (stage integer, key text, start float8, "end" float8, live boolean, replaces bigint)) with ordinality
       order by ordinality`,
      [id, stages.map((stage) => stage.pipeline), JSON.stringify(runs)],
    );
    // Workers' cached query plans may date from a table small enough to scan.
    if (runs.length > 2000) await session.script('analyze _tidemark.runs');
    await recordEvent(session, {
      actor,
      reason,
      action: 'start',
      pipeline,
      backfill: id,
      detail: plural(runs.length, 'partition'),
    });
    return created;
  });
}

export async function findBackfill(db: Db, id: string): Promise<BackfillRow | undefined> {
  return (
    await db.query<BackfillRow>(`select ${BACKFILL_COLUMNS} from _tidemark.backfills where id = $1`, [id])
  )[0];
}

export async function lockBackfill(session: Session, id: string): Promise<BackfillRow | undefined> {
  const [row] = await session.query<BackfillRow>(
    `select ${BACKFILL_COLUMNS}, set_config('idle_in_transaction_session_timeout', '10s', true) as timeout
     from _tidemark.backfills where id = $1 for no key update`,
    [id],
  );
  return row;
}

export function unfinishedBackfills(db: Db): Promise<BackfillRow[]> {
  return db.query(
    `select ${BACKFILL_COLUMNS} from _tidemark.backfills where ended_at is null order by created_at`,
  );
}

export async function markLaunched(db: Db, { id, round }: BackfillRow): Promise<void> {
  await db.query('update _tidemark.backfills set launched = true where id = $1 and round = $2', [id, round]);
}

export function unfinishedRunsAfter(
  db: Db,
  id: string,
  cursor: number,
  limit: number,
): Promise<{ run: number; stage: number; pipeline: string; key: string }[]> {
  return db.query(
    `select id as run, stage, pipeline, key from _tidemark.runs
     where backfill = $1 and id > $2 and ended_at is null order by id limit $3`,
    [id, cursor, limit],
  );
}

export async function readProgress(
  db: Db,
  id: string,
): Promise<Progress & { unfinished: number; cancelled: number }> {
  const [progress] = await db.query<Progress & { unfinished: number; cancelled: number }>(
    `select count(*) as total, count(*) filter (where state = 'done') as done,
       count(*) filter (where state = 'failed') as failed, count(*) filter (where state = 'cancelled') as cancelled,
       count(*) filter (where ended_at is null) as unfinished
     from _tidemark.runs where backfill = $1 and not retried`,
    [id],
  );
  return progress!;
}

export async function cancelPendingRuns(session: Session, id: string): Promise<void> {
  await session.query(
    `update _tidemark.runs set state = 'cancelled', ended_at = clock_timestamp() where backfill = $1 and state = 'pending'`,
    [id],
  );
}

/**
 * Ends a round of a backfill if none of its runs is unfinished, and says whether it has ended.
 * `abandoned` is why its workflow is gone; what is unfinished is then cancelled first.
 */
export function closeBackfill(
  db: Db,
  { id, round }: Pick<BackfillRow, 'id' | 'round'>,
  abandoned?: string,
): Promise<boolean> {
  return db.transaction(async (session) => {
    const backfill = await lockBackfill(session, id);
    if (backfill?.round !== round || backfill.endedAt !== null) return true;
    const { pipeline } = backfill;
    if (abandoned) {
      await cancelPendingRuns(session, id);
      await session.query(
        `select _tidemark.end_run(id, 'cancelled', null, $2) from _tidemark.runs where backfill = $1 and ended_at is null`,
        [id, abandoned],
      );
      await recordEvent(session, { ...ENGINE, action: 'cancel', pipeline, backfill: id, reason: abandoned });
    }

    const { unfinished, total, done, failed, cancelled } = await readProgress(session, id);
    if (unfinished > 0) return false;
    const state =
      cancelled > 0 || backfill.state === 'cancelling' ? 'cancelled' : failed > 0 ? 'failed' : 'done';
    await session.query(
      'update _tidemark.backfills set state = $2, ended_at = clock_timestamp(), paused_itself = null where id = $1',
      [id, state],
    );

    // One alert covers all of its partitions. Routine work is only worth one when it fails.
    const isRoutine = backfill.cause !== 'backfill';
    if (isRoutine && failed === 0) return true;
    const [first] = await session.query<{ key: string; error: string }>(
      `select key, error from _tidemark.runs where backfill = $1 and state = 'failed' and not retried order by id limit 1`,
      [id],
    );
    const failures = first ? `, ${failed} failed. ${first.key}: ${first.error}` : '.';
    await raiseAlert(session, {
      id: `${id}:${round}`,
      kind: isRoutine ? 'run_failed' : 'backfill_ended',
      pipeline,
      text: `${pipeline}: ${id} ended as ${state}, with ${done} of ${plural(total, 'partition')} done${failures}`,
    });
    return true;
  });
}
