-- What keeps a run from working now, if anything. Claiming and waking share this one rule.
create function _tidemark.blocker(r _tidemark.runs) returns text language plpgsql stable as $$
declare
  steering text := (select state from _tidemark.backfills where id = r.backfill);
begin
  if steering = 'cancelling' then return 'cancel'; end if;
  if steering = 'paused' then return 'pause'; end if;

  if r.token is null and exists (
    select from _tidemark.runs holder join _tidemark.backfills b on b.id = holder.backfill
    where (holder.pipeline, holder.key) = (r.pipeline, r.key) and holder.token is not null
      -- Between two live runs only the later takes over, or they would do so for ever.
      and not (holder.state = 'waiting' and (b.state <> 'active' or (r.live and (not holder.live or holder.id < r.id))))
  ) then return 'turn'; end if;

  if (select concurrency from _tidemark.pipelines where name = r.pipeline) <= (
    select count(*) from _tidemark.runs other
    where other.pipeline = r.pipeline and other.state in ('running', 'waiting') and other.id <> r.id
      and (other.lease_until > clock_timestamp()
        or (other.wait = 'slot'
          and (not other.live, other.queued_at, other.id) < (not r.live, coalesce(r.queued_at, 'infinity'), r.id)))
  ) then return 'slot'; end if;

  return null;
end $$;
