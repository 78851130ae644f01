-- Starts an attempt if the run may work: it then has the partition's turn, a token and a slot.
-- Returns the run, or null for an attempt that a later one has overtaken.
create function _tidemark.claim_run(
  p_run bigint, p_pipeline text, p_scheduled_at timestamptz, p_signature text, p_steps text[],
  p_lease interval, p_max_lost integer
) returns json language plpgsql as $$
declare
  r _tidemark.runs;
  blocker text;
  idle interval := '0';
begin
  perform pg_advisory_xact_lock(hashtextextended('tidemark.slots ' || p_pipeline, 0));
  select * into r from _tidemark.runs where id = p_run for no key update;
  if not found then return json_build_object('state', 'cancelled', 'halt', true); end if;
  if r.ended_at is null and r.attempt_scheduled_at > p_scheduled_at then return null; end if;

  if r.ended_at is null then
    if r.reported_at is null then r.lost_attempts := r.lost_attempts + 1; end if;
    if r.lease_until > clock_timestamp() then
      idle := coalesce(clock_timestamp() - r.reported_at, '0');
    else
      blocker := _tidemark.blocker(r);
    end if;

    if blocker = 'cancel' then
      perform _tidemark.end_run(r.id, 'cancelled', null, null);
    elsif r.lost_attempts >= p_max_lost then
      perform _tidemark.end_run(r.id, 'failed', null,
        format('%s: lost its worker or its database connection %s times in a row', r.step, r.lost_attempts));
    elsif r.resume_at > clock_timestamp() + interval '100 milliseconds' and r.wait <> 'upstream' then
      null; -- A spare wake must not cut a timer short.
    elsif blocker is not null then
      update _tidemark.runs
      set state = 'waiting', wait = blocker, lease_until = null, resume_at = null, woken_at = null,
        reported_at = clock_timestamp(), attempt_scheduled_at = p_scheduled_at, lost_attempts = r.lost_attempts,
        queued_at = case when blocker = 'slot' then coalesce(queued_at, clock_timestamp()) end,
        quota_claims = case when blocker = 'slot' then quota_claims end,
        why = case blocker
          when 'pause' then 'paused'
          when 'turn' then 'waiting for another run of this partition'
          else 'waiting for a slot of ' || pipeline end
      where id = r.id;
    else
      if r.token is null or r.signature <> p_signature then
        perform _tidemark.restart_run(id) from _tidemark.runs
        where (pipeline, key) = (r.pipeline, r.key) and token is not null;
      end if;
      update _tidemark.runs
      set state = 'running', token = coalesce(token, nextval('_tidemark.tokens')), signature = p_signature,
        step = p_steps[cardinality(results) + 1], attempt = attempt + 1, attempt_scheduled_at = p_scheduled_at,
        reported_at = null, lost_attempts = r.lost_attempts, lease_until = clock_timestamp() + p_lease,
        wait = null, why = null, resume_at = null, queued_at = null, woken_at = null, awaits = null,
        worked_ms = worked_ms + extract(epoch from idle) * 1000, started_at = coalesce(started_at, clock_timestamp())
      where id = r.id;
    end if;
    select * into r from _tidemark.runs where id = p_run;
  end if;

  return (
    select json_build_object(
      'state', r.state, 'halt', b.state in ('cancelling', 'cancelled'), 'error', r.error, 'rows', r.row_count,
      'why', r.why, 'resumeIn', ceil(extract(epoch from r.resume_at - clock_timestamp()) * 1000),
      'attempt', r.attempt, 'token', r.token, 'live', r.live, 'replaces', r.replaces, 'results', r.results,
      'inputs', r.inputs, 'counters', r.step_counters, 'keptBytes', r.kept_bytes, 'spent', r.spent,
      'backfill', b.id, 'cause', b.cause, 'params', b.stages -> r.stage ->> 'params',
      'requestedAt', floor(extract(epoch from b.starts_at) * 1000),
      'now', floor(extract(epoch from clock_timestamp()) * 1000),
      'loads', array(
        select json_build_object(
          'target', target, 'token', token, 'rows', row_count, 'fingerprint', fingerprint, 'version', version,
          'params', params::text, 'inputs', inputs, 'backfill', backfill, 'invalidated', invalidated)
        from _tidemark.ledger where (pipeline, key) = (r.pipeline, r.key)))
    from _tidemark.backfills b where b.id = r.backfill);
end $$;
