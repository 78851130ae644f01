// What is noted while the faults go on, apart from the engine's own record.
import { setTimeout as sleep } from 'node:timers/promises';
import { Database } from '../../dist/src/store/database.js';
import type { Received } from '../support/source.js';
import { LATENCY, persist, pidOf, type Rig } from './rig.js';
import { CONCURRENCY, PAGES, PIPELINES, ROWS_PER_PAGE } from './workload.config.js';

const ROWS = PAGES * ROWS_PER_PAGE;

/** Has the database note what commits in `writes` and `granted`. Grants take as long as on a slow disk. */
export async function installTriggers({ project }: Rig) {
  const noting = (name: string) =>
    `create trigger note after insert on ${name} for each row when (new.position = 0) execute function note();`;
  await project.query(`
    create table writes (number serial, pipeline text, day date, run text, edition integer);
    create function note() returns trigger language plpgsql as $$ begin
      insert into writes (pipeline, day, run, edition) values (tg_table_name, new.day, new.run, new.edition);
      return null;
    end $$;
    ${PIPELINES.map(noting).join('\n')}
    create table granted (at timestamptz, live boolean);
    create function dawdle() returns trigger language plpgsql as $$ begin
      insert into granted values (new.at, new.bulk_number is null);
      perform pg_sleep(0.08);
      return null;
    end $$;
    create trigger dawdle after insert on _tidemark.grants for each row execute function dawdle()`);
}

export const PARTITIONS = `
  select pipeline, day::text as key, min(run) as run, min(edition) as edition,
    count(*) = ${ROWS} and count(distinct position) = ${ROWS} and count(distinct (run, edition)) = 1 as whole
  from (${PIPELINES.map((name) => `select '${name}' as pipeline, * from ${name}`).join(' union all ')}) t
  group by pipeline, day`;

/** Reads the tables, the ledger and the slots until `signal`, and returns what was ever wrong with them. */
export async function keepReading({ project }: Rig, signal: AbortSignal) {
  const db = new Database(project.db.url, 1);
  const wrongs = new Set<string>();
  const editions = new Map<string, number>();
  let reads = 0;

  for (; !signal.aborted; reads++) {
    const partitions = await persist(() =>
      db.query<{ name: string; edition: number; whole: boolean; recorded: boolean }>(
        `select pipeline || ' ' || key as name, edition, whole, l.row_count = ${ROWS} as recorded
         from (${PARTITIONS}) p full join _tidemark.ledger l using (pipeline, key)`,
      ),
    );
    for (const name of editions.keys()) {
      if (!partitions.some((partition) => partition.name === name)) wrongs.add(`${name} vanished`);
    }
    for (const { name, edition, whole, recorded } of partitions) {
      if (!whole) wrongs.add(`${name} was not one run's whole rows`);
      if (!recorded) wrongs.add(`${name} had rows that the ledger did not know`);
      if (edition < editions.get(name)!) wrongs.add(`${name} went back to an older edition`);
      editions.set(name, edition);
    }

    const crowded = await persist(() =>
      db.query<{ pipeline: string }>(
        `select pipeline from _tidemark.runs where lease_until > clock_timestamp()
         group by pipeline having count(*) > ${CONCURRENCY}`,
      ),
    );
    for (const { pipeline } of crowded) wrongs.add(`${pipeline} had too many slots`);
    await sleep(100);
  }
  await db.close();
  return { reads, wrongs: [...wrongs] };
}

/** The source's log of pages, less those that a frozen worker may have been granted before it froze. */
export function meteredRequests({ source, freezes }: Rig) {
  const isExcused = (request: Received) =>
    freezes.some(
      ({ pid, from, until }) => pid === pidOf(request) && request.at > from && request.at < until + 1000,
    );
  return source.log.filter((request) => request.query.page && !isExcused(request));
}

/** The most requests within any window, by default one in which they were all open at once. */
export function busiest(requests: { at: number }[], window = LATENCY / 2) {
  let oldest = 0;
  return requests.reduce((most, { at }, index) => {
    while (requests[oldest].at <= at - window) oldest++;
    return Math.max(most, index - oldest + 1);
  }, 0);
}
