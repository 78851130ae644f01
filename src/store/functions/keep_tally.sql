create function _tidemark.keep_tally() returns trigger language plpgsql as $$
begin
  if tg_op = 'INSERT' then
    insert into _tidemark.tally select pipeline, member, target, version, count(*) from came group by 1, 2, 3, 4;
  elsif tg_op = 'UPDATE' then
    insert into _tidemark.tally
    select pipeline, member, target, version, sum(change) from (
      select pipeline, member, target, version, 1 as change from came
      union all select pipeline, member, target, version, -1 from went) changes
    group by 1, 2, 3, 4 having sum(change) <> 0;
  else
    insert into _tidemark.tally select pipeline, member, target, version, -count(*) from went group by 1, 2, 3, 4;
    update _tidemark.ticks t set is_settled = false
    from (select pipeline, min(starts_at) as starts_at, max(ends_at) as ends_at from went group by pipeline) gone
    where t.pipeline = gone.pipeline and t.starts_at < gone.ends_at and t.ends_at > gone.starts_at and t.is_settled;
  end if;
  return null;
end $$;

create trigger tally_inserts after insert on _tidemark.ledger
referencing new table as came execute function _tidemark.keep_tally();
create trigger tally_updates after update on _tidemark.ledger
referencing old table as went new table as came execute function _tidemark.keep_tally();
create trigger tally_deletes after delete on _tidemark.ledger
referencing old table as went execute function _tidemark.keep_tally();
