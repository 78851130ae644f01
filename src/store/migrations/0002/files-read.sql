-- The files whose rows a run has written: a list of their locations and row counts.
create table _tidemark.files_read (
  run bigint primary key references _tidemark.runs on delete cascade,
  files jsonb not null
);
