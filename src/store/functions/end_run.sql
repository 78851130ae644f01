create function _tidemark.end_run(p_run bigint, p_state text, p_result text, p_error text)
returns void language plpgsql as $$
declare
  r _tidemark.runs;
  b _tidemark.backfills;
begin
  update _tidemark.runs
  set state = p_state, result = p_result, error = p_error, ended_at = clock_timestamp(), token = null,
    lease_until = null, wait = null, why = null, results = '{}', kept_bytes = 0, quota_claims = null, awaits = null
  where id = p_run and ended_at is null
  returning * into r;
  if not found then return; end if;
  delete from _tidemark.answers where run = p_run;

  if p_state = 'done' then
    update _tidemark.backfills set failure_streak = 0 where id = r.backfill and failure_streak > 0;
  elsif p_state = 'failed' then
    update _tidemark.backfills set failure_streak = failure_streak + 1 where id = r.backfill returning * into b;
    if b.state = 'active' and b.max_failures between 1 and b.failure_streak
      and exists (select from _tidemark.runs where backfill = b.id and state = 'pending')
    then
      update _tidemark.backfills
      set state = 'paused', paused_itself = format('%s failed in a row; the last, %s: %s', b.failure_streak, r.key, p_error)
      where id = b.id returning * into b;
      insert into _tidemark.events (actor, action, pipeline, backfill, reason)
      values ('tidemark', 'pause', b.pipeline, b.id, b.paused_itself);
      insert into _tidemark.alerts (id, kind, pipeline, text)
      values (format('backfill_paused:%s:%s', b.id, r.id), 'backfill_paused', b.pipeline,
        format('%s of %s paused itself: %s', b.id, b.pipeline, b.paused_itself));
    end if;
  end if;
end $$;
