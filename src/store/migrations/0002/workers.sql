alter table _tidemark.workers
  add slots integer not null default 0,
  add reaches_temporal boolean not null default true,
  -- The `this_database()` that it saw last. In a copy of the database, that is still the original.
  add database text;

-- How the present attempt has endangered its worker. It is the run's error if the attempt is then lost.
alter table _tidemark.attempts add blame text;
