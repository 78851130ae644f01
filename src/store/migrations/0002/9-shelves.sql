-- Holds and undo. A backfill's rows are set aside on shelves, and their ledger entries beside them.

alter table _tidemark.backfills
  add is_hold boolean not null default false,
  -- The request's own `keep`, which outranks its pipelines'.
  add keep_ms bigint,
  add fate text constraint known_fate check (fate in ('published', 'discarded', 'undone'));

-- Each is a table of this schema, with one target's rows: a hold's new ones, or those that a backfill replaced.
create table _tidemark.shelves (
  name text primary key,
  backfill text not null references _tidemark.backfills,
  pipeline text not null,
  target text not null,
  -- How long after its backfill's end it stays. Null for a hold's, which stays until it is published or discarded.
  keep_ms bigint,
  -- The target's columns and scope at the time.
  layout json not null,
  made_at timestamptz not null default clock_timestamp()
);
create index shelves_of_backfill on _tidemark.shelves (backfill);

-- For each partition that a backfill held or kept: its entries before that, and after.
create table _tidemark.shelved_entries (
  like _tidemark.ledger including defaults,
  owner text not null references _tidemark.backfills on delete cascade,
  side text not null constraint known_side check (side in ('before', 'after', 'undone')),
  primary key (owner, pipeline, key, member, target, side)
);
create index shelved_entries_by_key on _tidemark.shelved_entries (pipeline, key, member);

-- Partitions whose latest run failed. A hold's runs say nothing of a partition.
create or replace view _tidemark.failures as
select p.pipeline, p.member, p.key, p.starts_at, p.ends_at, p.error, p.backfill
from _tidemark.run_partitions p
where p.outcome = 'failed'
  and not exists (select from _tidemark.backfills where id = p.backfill and is_hold)
  and not exists (
    select from _tidemark.run_partitions later
    where (later.pipeline, later.key, later.member) = (p.pipeline, p.key, p.member)
      and later.outcome in ('done', 'failed') and later.ended_at > p.ended_at
      and not exists (select from _tidemark.backfills where id = later.backfill and is_hold))
  and not exists (
    select from _tidemark.ledger l
    where (l.pipeline, l.key, l.member) = (p.pipeline, p.key, p.member) and l.loaded_at > p.ended_at);
