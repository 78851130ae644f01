-- Takes the partition's write lock for this transaction. False if the attempt has been overtaken.
create function _tidemark.open_write(p_run bigint, p_attempt integer) returns boolean language plpgsql as $$
declare
  lock_id bigint := (
    select hashtextextended(format('tidemark.write %s %s', pipeline, key), 0) from _tidemark.runs where id = p_run);
begin
  while _tidemark.is_current(p_run, p_attempt) loop
    if pg_try_advisory_xact_lock(lock_id) then return true; end if;
    -- This attempt has the turn, so the holder is a predecessor, which may be frozen and never let go.
    perform pg_terminate_backend(pid) from pg_locks
    where locktype = 'advisory' and granted and objsubid = 1 and (classid::bigint << 32 | objid::bigint) = lock_id
      and database = (select oid from pg_database where datname = current_database());
    perform pg_sleep(0.05);
  end loop;
  return false;
end $$;
