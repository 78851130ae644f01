-- How many entries the ledger has, so that nobody needs to count years of them. Loads only ever add rows here,
-- and so never wait for each other. A figure is the sum of its rows, which workers fold together.
create table _tidemark.tally (
  -- A pipeline's. A rename reaches it through the ledger's triggers.
  name text not null,
  member text not null,
  target text not null,
  version integer not null,
  entries bigint not null
);
alter table _tidemark.tally replica identity full;
insert into _tidemark.tally select pipeline, member, target, version, count(*) from _tidemark.ledger group by 1, 2, 3, 4;

create index ledger_invalidated on _tidemark.ledger (pipeline) where invalidated is not null;

-- All that a tick answers for was found in order, so `check` need not look again.
alter table _tidemark.ticks add is_settled boolean not null default true;
update _tidemark.ticks t set is_settled = false
where not exists (
  select from _tidemark.ledger l where (l.pipeline, l.starts_at, l.ends_at) = (t.pipeline, t.starts_at, t.ends_at));
alter table _tidemark.ticks alter is_settled set default false;
create index ticks_unsettled on _tidemark.ticks (pipeline, at) where not is_settled;
