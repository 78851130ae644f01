// Counts partitions in the database. Most are simply loaded, and the tally has their number. Only the rest are looked at.
import { ledgerTargets, type Pipeline } from '../core/define/pipeline.js';
import type { Kind, Tally } from '../core/plan/counts.js';
import { HOUR } from '../core/time/duration.js';
import { UNITS } from '../core/time/units.js';
import type { Db } from './database.js';
import { RUN_COUNTS } from './ledger-rows.js';

const SPECS = `jsonb_to_recordset($1) as s (
  name text, version integer, targets text[], each boolean, start float8, "end" float8, expired float8, upstreams jsonb)`;

const isPresent = (member: string): string => `(not s.each or exists (
  select from _tidemark.members m where (m.pipeline, m.name) = (s.name, ${member}) and left_at is null))`;

/** The twin of `LedgerView.inputs`, for an upstream without members that is read without `back`. */
const DIGEST = `(
  select left(encode(sha256(convert_to(
    coalesce(string_agg(line, E'\\n' order by line collate "C"), ''), 'UTF8')), 'hex'), 24)
  from _tidemark.ledger r, concat(r.key, ' ', coalesce(r.fingerprint, 'null')) line
  where r.pipeline = u.name and r.target = any (u.targets) and r.ends_at > l.starts_at and r.starts_at < l.ends_at
    and r.starts_at >= greatest(to_timestamp(u.start / 1000), l.starts_at - u.longest * interval '1 millisecond'))`;

export interface Scope {
  pipeline: Pipeline;
  /** Its partitions that end by then are counted. */
  end: number;
  /** Those that end by then are beyond reloading. */
  expired: number | undefined;
}

function specsOf(scopes: Scope[]): string {
  return JSON.stringify(
    scopes.map(({ pipeline, end, expired }) => ({
      name: pipeline.name,
      version: pipeline.version,
      targets: ledgerTargets(pipeline),
      each: pipeline.each !== undefined,
      start: pipeline.calendar.first.start,
      end,
      expired,
      upstreams: pipeline.after.map((upstream) => ({
        name: upstream.name,
        targets: ledgerTargets(upstream),
        start: upstream.calendar.first.start,
        longest: UNITS[upstream.calendar.unit].longest + HOUR,
      })),
    })),
  );
}

/** For each pipeline: its entries for present members and targets, and its newest partition that is whole. */
export function readTallies(
  db: Db,
  scopes: Scope[],
): Promise<(Tally & { name: string; newest: number | null })[]> {
  return db.query(
    `with sums as (
       select s.name, target,
         coalesce(sum(entries) filter (where t.version >= s.version), 0) as current,
         coalesce(sum(entries) filter (where t.version < s.version), 0) as older
       from ${SPECS} cross join unnest(s.targets) as wanted (target)
       left join _tidemark.tally t using (name, target)
       where t.member is null or ${isPresent('t.member')}
       group by s.name, target),
     totals as (
       select name, max(current) as current, max(older) as older,
         min(current) = max(current) and min(older) = max(older) as is_even, count(*) as tallied
       from sums group by name)
     select s.name, coalesce(current, 0) as current, coalesce(older, 0) as older,
       coalesce(is_even and tallied = cardinality(s.targets), true) as "isEven", (
         select date_part('epoch', starts_at) * 1000 from _tidemark.ledger l
         where pipeline = s.name and target = any (s.targets) and not was_open and ${isPresent('l.member')}
           and starts_at >= to_timestamp(s.start / 1000) and starts_at < to_timestamp(s."end" / 1000)
         order by starts_at desc limit 1) as newest
     from ${SPECS} left join totals using (name)`,
    [specsOf(scopes)],
  );
}

/** The partitions that are neither simply loaded nor simply missing, counted by what is known of them. */
export function countUnusual(db: Db, scopes: Scope[]): Promise<(Kind & { name: string })[]> {
  const entries = (condition: string): string =>
    `select l.member, l.key, l.starts_at, l.ends_at, 'entry' from _tidemark.ledger l where l.pipeline = s.name and ${condition}`;
  return db.query(
    `select s.name, count(*), known.*
     from ${SPECS}, lateral (
       select member, key, starts_at, ends_at, array_agg(fact) as facts from (
         select p.member, p.key, p.starts_at, p.ends_at,
           case when not p.has_turn then 'queued' when r.state = 'running' then 'running' else 'read' end
         from _tidemark.run_partitions p
         join _tidemark.runs r on r.id = p.run join _tidemark.backfills b on b.id = p.backfill
         where p.pipeline = s.name and p.outcome is null and ${RUN_COUNTS}
         union all select member, key, starts_at, ends_at, 'failed' from _tidemark.failures where pipeline = s.name
         union all ${entries('invalidated is not null')}
         union all ${entries('was_open')}
         union all ${entries('starts_at < to_timestamp(s.start / 1000)')}
         union all ${entries(`starts_at >= to_timestamp(s."end" / 1000)`)}
         union all ${entries(`starts_at >= to_timestamp(s.expired / 1000)`)}
         union all
         select l.member, l.key, l.starts_at, l.ends_at, 'outdated'
         from jsonb_to_recordset(s.upstreams) as u (name text, targets text[], start float8, longest float8),
           lateral (select * from _tidemark.ledger where pipeline = s.name and inputs ? u.name offset 0) l
         where l.target = any (s.targets) and l.inputs ->> u.name <> ${DIGEST}
       ) found (member, key, starts_at, ends_at, fact)
       group by 1, 2, 3, 4
     ) p, lateral (
       select count(*) > 0 as "isLoaded",
         coalesce(bool_or(l.version < s.version), false) as "isOlder",
         coalesce(bool_or(invalidated is not null), false) or 'outdated' = any (facts) as "isStale",
         coalesce(bool_or(was_open), false) as "isPartial",
         'running' = any (facts) as "isRunning",
         facts && '{queued,read}' as "isQueued",
         'read' = any (facts) as "hasRead",
         'failed' = any (facts) as "hasFailed",
         coalesce(p.ends_at <= to_timestamp(s.expired / 1000), false) as "isExpired",
         p.starts_at >= to_timestamp(s.start / 1000) and p.ends_at <= to_timestamp(s."end" / 1000) as "isCounted"
       from _tidemark.ledger l where (l.pipeline, l.key, l.member) = (s.name, p.key, p.member) and target = any (s.targets)
     ) known
     where ${isPresent('p.member')}
     group by 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12`,
    [specsOf(scopes)],
  );
}

export async function foldTally(db: Db): Promise<void> {
  await db.query(
    `with taken as (
       delete from _tidemark.tally where ctid = any (array(
         select ctid from _tidemark.tally where (name, member, target, version) in (
           select name, member, target, version from _tidemark.tally group by 1, 2, 3, 4 having count(*) > 1)
         for update skip locked))
       returning *)
     insert into _tidemark.tally
     select name, member, target, version, sum(entries) from taken group by 1, 2, 3, 4 having sum(entries) <> 0`,
  );
}
