-- The Temporal namespace that has the project's workflows and schedules. Null until a deploy or a worker has seen it.
alter table _tidemark.project add home jsonb;

-- Temporal no longer has it.
alter table _tidemark.schedules add is_lost boolean not null default false;
