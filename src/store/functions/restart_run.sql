-- Forgets what a run has read, and gives up its turn.
create function _tidemark.restart_run(p_run bigint) returns void language plpgsql as $$
begin
  update _tidemark.runs
  set state = 'waiting', wait = 'turn', why = 'waiting for another run of this partition', token = null,
    inputs = null, results = '{}', step_counters = '{}', kept_bytes = 0, lease_until = null, resume_at = null,
    queued_at = null, quota_claims = null
  where id = p_run;
  delete from _tidemark.answers where run = p_run;
end $$;
