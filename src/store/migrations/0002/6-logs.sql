-- What steps logged. A run keeps its newest lines, so a gap in `number` is lines that were dropped.
create table _tidemark.logs (
  run bigint not null references _tidemark.runs on delete cascade,
  number integer not null,
  pipeline text not null,
  step text not null,
  -- The line as JSON. As text, since it may hold what jsonb refuses.
  entry text not null,
  stored_at timestamptz not null default clock_timestamp(),
  primary key (run, number)
);
create index logs_of_pipeline on _tidemark.logs (pipeline, stored_at);
