-- Whether a live worker may do a run. With a signature, only one that has those very steps counts.
create function _tidemark.has_worker(r _tidemark.runs, p_signature text) returns boolean language sql stable as $$
  select exists (
    select from _tidemark.workers w
    where w.seen_at > clock_timestamp() - interval '8 seconds'
      and _tidemark.may_work(r, w.definitions -> r.pipeline)
      and (p_signature is null or p_signature = w.definitions -> r.pipeline ->> 'signature'))
$$;
