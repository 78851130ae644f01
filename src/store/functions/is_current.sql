create function _tidemark.is_current(p_run bigint, p_attempt integer) returns boolean language sql stable as $$
  select exists (
    select from _tidemark.runs where id = p_run and attempt = p_attempt and state = 'running' and reported_at is null)
$$;
