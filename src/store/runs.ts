import type { Cause } from '../core/define/context.js';
import { SECOND } from '../core/time/duration.js';
import { LIMITS } from '../core/limits.js';
import { ledgerTargets, type Pipeline } from '../core/define/pipeline.js';
import type { RunRecord } from '../core/api/reports.js';
import type { Inputs, Load } from '../core/plan/ledger-view.js';
import type { Db } from './database.js';

export const LEASE = 20 * SECOND;

/** Every write on an attempt's behalf names it, and changes nothing once another has started. */
export interface AttemptId {
  run: number;
  attempt: number;
}

/** A later attempt has taken over, or the run has ended. */
export class Superseded extends Error {
  override name = 'Superseded';

  constructor() {
    super('A newer attempt has taken over this run');
  }
}

/** What the current step has been through, over its attempts. */
export interface StepCounters {
  failures?: number;
  /** 429s since it last got further. */
  refusals?: number;
  /** The most answers that one attempt has got through. */
  depth?: number;
  /** Requests since it last got further. */
  fruitless?: number;
  notReadySince?: number;
}

export interface WorkingClaim {
  state: 'running';
  attempt: number;
  token: number;
  live: boolean;
  replaces: number | null;
  results: string[];
  inputs: Inputs | null;
  counters: StepCounters;
  keptBytes: number;
  spent: Record<string, number>;
  backfill: string;
  cause: Cause;
  /** As given, in JSON. */
  params: string;
  requestedAt: number;
  now: number;
  loads: Load[];
}

export type Claim =
  | WorkingClaim
  | { state: 'waiting'; why: string; resumeIn: number | null }
  | { state: 'done' | 'failed' | 'cancelled'; halt: boolean; error?: string | null; rows?: number | null };

/** An attempt, with what it cost. `spent` is the run's total so far. */
export interface Report extends AttemptId {
  requests: number;
  spent: Record<string, number>;
  workedMs: number;
}

export interface Pause {
  wait: 'quota' | 'retry' | 'source' | 'upstream';
  why: string;
  ms: number;
  counters: StepCounters;
  keepAnswers: boolean;
  /** Wakes it early when one of these is loaded or fails. */
  awaits?: { pipeline: string; key: string; target: string }[];
}

export interface LoadRecord {
  entries: { target: string; rows?: number; fingerprint?: string }[];
  version: number;
  params: string;
  result: RunRecord['result'];
}

/** `scheduledAt` is Temporal's time for the attempt, which orders attempts even if they arrive out of order. */
export async function claimRun(db: Db, run: number, pipeline: Pipeline, scheduledAt: number): Promise<Claim> {
  const steps = pipeline.steps.map(({ name }) => name);
  const signature = JSON.stringify([pipeline.version, steps, ledgerTargets(pipeline)]);
  const [row] = await db.query<{ claim: Claim | null }>(
    'select _tidemark.claim_run($1, $2, $3, $4, $5, $6, $7) as claim',
    [run, pipeline.name, new Date(scheduledAt), signature, steps, `${LEASE} ms`, LIMITS.lostAttempts],
  );
  if (!row?.claim) throw new Superseded();
  return row.claim;
}

const IS_CURRENT = `id = $1 and attempt = $2 and state = 'running' and reported_at is null`;

const REPORTED = `reported_at = clock_timestamp(), lost_attempts = 0,
  requests = requests + $3, spent = $4, worked_ms = worked_ms + $5`;

/** Runs a statement whose first values are the attempt's, and that returns a row only if it is current. */
async function fenced<Row>(db: Db, id: AttemptId, text: string, values: unknown[] = []): Promise<Row> {
  const [row] = await db.query<Row>(text, [id.run, id.attempt, ...values]);
  if (!row) throw new Superseded();
  return row;
}

function reporting<Row>(db: Db, report: Report, text: string, values: unknown[]): Promise<Row> {
  return fenced(db, report, text, [report.requests, report.spent, Math.round(report.workedMs), ...values]);
}

export async function renewLease(db: Db, id: AttemptId): Promise<void> {
  await fenced(
    db,
    id,
    `update _tidemark.runs set lease_until = clock_timestamp() + $3
     where ${IS_CURRENT} and lease_until > clock_timestamp() + interval '1 second' returning id`,
    [`${LEASE} ms`],
  );
}

export async function recordInputs(db: Db, id: AttemptId, inputs: Inputs): Promise<void> {
  await fenced(db, id, `update _tidemark.runs set inputs = $3 where ${IS_CURRENT} returning id`, [inputs]);
}

/** Stores a step's result. The run keeps its slot for the next step. */
export async function finishStep(db: Db, report: Report, result: string): Promise<void> {
  await reporting(
    db,
    report,
    `with run as (
       update _tidemark.runs
       set ${REPORTED}, results = results || $6::text, step_counters = '{}', kept_bytes = 0, quota_claims = null
       where ${IS_CURRENT} returning id
     ), discarded as (delete from _tidemark.answers where run in (select id from run))
     select id from run`,
    [result],
  );
}

/** Ends an attempt at no cost to the run, which keeps its slot and its answers for the next. */
export async function handOver(db: Db, report: Report): Promise<void> {
  await reporting(db, report, `update _tidemark.runs set ${REPORTED} where ${IS_CURRENT} returning id`, []);
}

/** Gives up the slot. One that waits for an upstream has read nothing, so it gives up its turn too. */
export async function pauseRun(db: Db, report: Report, pause: Pause): Promise<void> {
  await reporting(
    db,
    report,
    `with run as (
       update _tidemark.runs
       set ${REPORTED}, state = 'waiting', lease_until = null, wait = $6, why = $7,
         resume_at = clock_timestamp() + $8, step_counters = $9, awaits = $11,
         kept_bytes = case when $10 then kept_bytes else 0 end,
         quota_claims = case when $6 = 'quota' then quota_claims end,
         token = case when $6 <> 'upstream' then token end
       where ${IS_CURRENT} returning id
     ), discarded as (delete from _tidemark.answers where run in (select id from run) and not $10)
     select id from run`,
    [
      pause.wait,
      pause.why,
      `${pause.ms} ms`,
      pause.counters,
      pause.keepAnswers,
      JSON.stringify(pause.awaits ?? []),
    ],
  );
}

/** Ends a run that wrote nothing: it failed with `error`, or another run did its work. */
export async function endRun(db: Db, report: Report, error?: string): Promise<void> {
  await reporting(
    db,
    report,
    `with run as (update _tidemark.runs set ${REPORTED} where ${IS_CURRENT} returning id)
     select _tidemark.end_run(id, $6, $7, $8) from run`,
    error === undefined ? ['done', 'shared', null] : ['failed', null, error],
  );
}

/** Takes the partition's write lock, ending the session of any predecessor that holds it. */
export async function lockWrite(db: Db, id: AttemptId): Promise<void> {
  await fenced(db, id, 'select 1 where _tidemark.open_write($1, $2)');
}

export async function assertCurrent(db: Db, id: AttemptId): Promise<void> {
  await fenced(db, id, 'select 1 where _tidemark.is_current($1, $2)');
}

/** Updates the ledger and ends the run. It belongs in the transaction that wrote the rows. */
export async function recordLoad(db: Db, report: Report, load: LoadRecord): Promise<void> {
  await reporting(
    db,
    report,
    `with run as (update _tidemark.runs set ${REPORTED} where ${IS_CURRENT} returning id)
     select 1 where _tidemark.record_load((select id from run), $6, $7, $8, $9)`,
    [JSON.stringify(load.entries), load.version, load.params, load.result],
  );
}

/** Fails a run from outside its attempts. */
export async function abandonRun(db: Db, run: number, error: string): Promise<void> {
  await db.query(`select _tidemark.end_run($1, 'failed', null, $2)`, [run, error]);
}

export interface Sleeper {
  run: number;
  pipeline: string;
  key: string;
}

/**
 * The waiting runs whose reason to wait has changed. It looks at the state and not at events,
 * so a wake that gets lost is found again a few seconds later.
 */
export function takeRunsToWake(db: Db): Promise<Sleeper[]> {
  return db.query(
    `update _tidemark.runs set woken_at = clock_timestamp()
     where id = any (array(
       select r.id from _tidemark.runs r
       where r.state = 'waiting' and coalesce(r.woken_at, '-infinity') < clock_timestamp() - interval '5 seconds'
         and case
           when r.wait in ('pause', 'turn', 'slot') then _tidemark.blocker(r) is distinct from r.wait
           else exists (select from _tidemark.backfills where id = r.backfill and state = 'cancelling')
             or exists (
               select from jsonb_to_recordset(r.awaits) as up (pipeline text, key text, target text)
               where exists (select from _tidemark.ledger l where (l.pipeline, l.key, l.target) = (up.pipeline, up.key, up.target))
                 or (exists (select from _tidemark.failures f where (f.pipeline, f.key) = (up.pipeline, up.key))
                   and not exists (
                     select from _tidemark.runs o where (o.pipeline, o.key) = (up.pipeline, up.key) and o.ended_at is null)))
         end
       for no key update skip locked))
     returning id as run, pipeline, key`,
  );
}
