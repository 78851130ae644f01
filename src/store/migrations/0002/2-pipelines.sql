alter table _tidemark.pipelines
  -- Once `deploy` has registered a pipeline, only `deploy` changes it.
  add is_deployed boolean not null default false,
  add dimension text,
  -- The upstreams whose live loads start it, for `schedule: 'upstream'`.
  add follows text[] not null default '{}',
  add follows_paused boolean not null default false;
update _tidemark.pipelines p set is_deployed = true
where exists (select from _tidemark.schedules where pipeline = p.name)
  or exists (select from _tidemark.events where action = 'deploy' and detail = 'Add pipeline ' || p.name);

-- Each shape that a pipeline has had: its version, tables, calendar and dimension.
create table _tidemark.revisions (
  pipeline text not null references _tidemark.pipelines,
  number integer not null,
  shape jsonb not null,
  at timestamptz not null default clock_timestamp(),
  primary key (pipeline, number)
);

create table _tidemark.members (
  pipeline text not null references _tidemark.pipelines,
  name text not null,
  joined_at timestamptz not null,
  left_at timestamptz,
  primary key (pipeline, name)
);

-- Live loads that a pipeline with `schedule: 'upstream'` has yet to act on.
create table _tidemark.news (
  follower text not null references _tidemark.pipelines,
  upstream text not null references _tidemark.pipelines,
  member text not null,
  starts_at timestamptz not null,
  ends_at timestamptz not null,
  -- It was the partition's first load, or its first complete one.
  is_first boolean not null,
  due_at timestamptz not null,
  primary key (follower, upstream, member, starts_at)
);

-- The shape and signature of each pipeline in the worker's config, by name.
alter table _tidemark.workers add definitions jsonb not null default '{}';

-- A tick reads the partitions from here on again, whether or not they are done.
alter table _tidemark.ticks add reloads_from timestamptz;

-- The tick's nominal time, or the database's if that is behind.
alter table _tidemark.ticks add asked_at timestamptz;
