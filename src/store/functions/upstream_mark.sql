-- Text that changes whenever something happens that could end a wait for these upstream ranges:
-- a load, a failure, the end of a run, a pause, a tick, or a change of members.
create function _tidemark.upstream_mark(p_awaits jsonb) returns text language plpgsql stable as $$
begin
  return (
    select md5(string_agg(concat_ws(' ',
      (select sum(extract(epoch from l.loaded_at)) from _tidemark.ledger l
       where l.pipeline = up.pipeline and l.member = coalesce(up.member, l.member)
         and l.starts_at >= up.start and l.starts_at < up."end"),
      (select sum(p.run) filter (where b.state = 'active') || '/' || count(*)
       from _tidemark.run_partitions p join _tidemark.backfills b on b.id = p.backfill
       where p.pipeline = up.pipeline and p.member = coalesce(up.member, p.member) and p.outcome is null
         and p.starts_at >= up.start and p.starts_at < up."end"),
      -- A run may come and fail between two looks.
      (select sum(hashtext(f.backfill)) from _tidemark.failures f
       where f.pipeline = up.pipeline and f.member = coalesce(up.member, f.member)
         and f.starts_at >= up.start and f.starts_at < up."end"),
      (select extract(epoch from ticked_until) from _tidemark.schedules where pipeline = up.pipeline),
      (select count(*) from _tidemark.members where pipeline = up.pipeline and left_at is null)), ','))
    from jsonb_to_recordset(p_awaits) as up (pipeline text, member text, start timestamptz, "end" timestamptz));
end $$;
