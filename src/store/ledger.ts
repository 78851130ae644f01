import type { Period } from '../core/time/calendar.js';
import type { Pipeline } from '../core/define/pipeline.js';
import { LedgerView, type Inputs, type Load, type PartitionRecord } from '../core/plan/ledger-view.js';
import type { Db } from './database.js';

export type TimeRange = Pick<Period, 'start' | 'end'>;

// No partition is longer than 32 days, which lets the index on `starts_at` serve.
const IN_RANGE = `pipeline = $1 and starts_at < $3 and ends_at > $2 and starts_at > $2::timestamptz - interval '32 days'`;

/** What is known of these pipelines and their upstreams, for the partitions that overlap a range. */
export async function readLedger(
  db: Db,
  pipelines: readonly Pipeline[],
  range?: TimeRange,
): Promise<LedgerView> {
  const names = new Set(
    pipelines.flatMap((pipeline) => [pipeline, ...pipeline.after]).map(({ name }) => name),
  );
  const records = new Map<string, Map<string, PartitionRecord>>();
  for (const name of names) records.set(name, await readRecords(db, name, range));
  return new LedgerView(records);
}

async function readRecords(
  db: Db,
  pipeline: string,
  range?: TimeRange,
): Promise<Map<string, PartitionRecord>> {
  const values = range
    ? [pipeline, new Date(range.start), new Date(range.end)]
    : [pipeline, '-infinity', 'infinity'];
  // Runs are read before loads, so one that commits in between shows as running and never as missing.
  const runs = await db.query<{
    key: string;
    state: 'pending' | 'running' | 'waiting' | 'failed';
    text: string;
    live: boolean;
  }>(
    `select key, state, why as text, live and steering = 'active' and is_due as live from (
       select r.*, b.state as steering, b.starts_at <= clock_timestamp() as is_due
       from _tidemark.backfills b join _tidemark.runs r on r.backfill = b.id
       where b.ended_at is null and r.ended_at is null and r.pipeline = $1
     ) unfinished
     where starts_at < $3 and ends_at > $2 and (steering <> 'cancelling' or state = 'running')
     union all
     select key, 'failed', error, false from _tidemark.failures where ${IN_RANGE}`,
    values,
  );
  const loads = await db.query<Load & { key: string }>(
    `select key, target, token, row_count as rows, fingerprint, version, params::text, nullif(inputs, '{}') as inputs,
       backfill, invalidated
     from _tidemark.ledger where ${IN_RANGE}`,
    values,
  );

  const records = new Map<string, PartitionRecord>();
  for (const load of loads) {
    const record = records.get(load.key);
    if (record) record.loads.push(load);
    else records.set(load.key, { loads: [load], unfinished: [] });
  }
  for (const { key, state, text, live } of runs) {
    const record = records.get(key) ?? { loads: [], unfinished: [] };
    if (state === 'failed') record.error = text;
    else record.unfinished.push({ state, why: text, live });
    records.set(key, record);
  }
  return records;
}

export interface Adoption extends Period {
  target: string;
  rows: number;
  fingerprint: string;
  inputs: Inputs;
}

/** Records rows that are already there, and returns their keys. A run that has loaded meanwhile wins. */
export async function adoptRows(db: Db, pipeline: Pipeline, adoptions: Adoption[]): Promise<string[]> {
  // Token 0 is below every run's, so the fence lets through one that is already under way.
  const rows = await db.query<{ key: string }>(
    `insert into _tidemark.ledger
       (pipeline, key, target, starts_at, ends_at, token, row_count, fingerprint, version, inputs)
     select $1, key, target, to_timestamp(start / 1000), to_timestamp("end" / 1000), 0, rows, fingerprint, $2, inputs
     from json_to_recordset($3)
       as a (key text, target text, start float8, "end" float8, rows bigint, fingerprint text, inputs jsonb)
     on conflict do nothing returning key`,
    [pipeline.name, pipeline.version, JSON.stringify(adoptions)],
  );
  return [...new Set(rows.map(({ key }) => key))];
}

export async function invalidateLoads(db: Db, pipeline: string, keys: string[], why: string): Promise<void> {
  await db.query(
    'update _tidemark.ledger set invalidated = $3 where pipeline = $1 and key in (select unnest($2::text[]))',
    [pipeline, keys, why],
  );
}
