-- Records a load in the transaction that wrote it. False if the fence refuses it,
-- as it does the null run of an attempt that has been overtaken.
create function _tidemark.record_load(p_run bigint, p_entries json, p_version integer, p_params json, p_result text)
returns boolean language plpgsql as $$
declare
  r _tidemark.runs;
  recorded integer;
begin
  -- From here on the transaction holds rows that other runs need, so it must not outlast a frozen worker.
  perform set_config('idle_in_transaction_session_timeout', '10s', true);
  select * into r from _tidemark.runs where id = p_run;
  if not found then return false; end if;

  insert into _tidemark.ledger as l
    (pipeline, key, target, starts_at, ends_at, token, row_count, fingerprint, version, params, inputs, backfill)
  select r.pipeline, r.key, e.target, r.starts_at, r.ends_at, r.token, e.rows, e.fingerprint, p_version, p_params,
    coalesce(r.inputs, '{}'), r.backfill
  from json_to_recordset(p_entries) as e (target text, rows bigint, fingerprint text)
  on conflict (pipeline, key, target) do update
  set token = excluded.token, row_count = excluded.row_count, fingerprint = excluded.fingerprint,
    version = excluded.version, params = excluded.params, inputs = excluded.inputs, backfill = excluded.backfill,
    invalidated = null, loaded_at = excluded.loaded_at
  where l.token < excluded.token;
  get diagnostics recorded = row_count;
  if recorded < json_array_length(p_entries) then return false; end if;

  update _tidemark.runs
  set version = p_version, row_count = (select sum(e.rows) from json_to_recordset(p_entries) as e (rows bigint))
  where id = p_run;
  perform _tidemark.end_run(p_run, 'done', p_result, null);
  return true;
end $$;
