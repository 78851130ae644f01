-- Forgets what a run has read, and gives up its turns. The caller has locked the run.
create function _tidemark.restart_run(p_run bigint) returns void language plpgsql as $$
begin
  update _tidemark.run_partitions set has_turn = false, basis = null, invalidated = null where run = p_run and has_turn;
  update _tidemark.attempts
  set token = null, read_at = null, write_id = null, results = '{}', step_counters = '{}', kept_bytes = 0,
    quota_claims = null
  where run = p_run;
  delete from _tidemark.answers where run = p_run;
end $$;
