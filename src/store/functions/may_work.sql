-- Whether a worker's definition is the one that a run was planned for, or one that was deployed later.
create function _tidemark.may_work(r _tidemark.runs, p_definition jsonb) returns boolean language plpgsql stable as $$
begin
  return exists (
    select from _tidemark.revisions
    where pipeline = r.pipeline and number >= r.revision and shape = p_definition -> 'shape');
end $$;
