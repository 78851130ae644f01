-- What steps logged. A run keeps its newest lines, so a gap in `number` is lines that were dropped.
create table _tidemark.logs (
  run bigint not null references _tidemark.runs on delete cascade,
  number integer not null,
  step text not null,
  -- The line as JSON. As text, since it may hold what jsonb refuses.
  entry text not null,
  stored_at timestamptz not null default clock_timestamp(),
  primary key (run, number)
);
create index logs_by_time on _tidemark.logs (stored_at);
