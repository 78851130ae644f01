import { DAY } from '../core/time/duration.js';
import type { QuotaUse } from '../core/plan/forecast.js';
import { resetsAround, type Quota } from '../core/define/quota.js';
import { iso } from '../core/text.js';
import type { Db } from './database.js';
import { Superseded, type AttemptId } from './attempts.js';

/** The number of a grant's last request in each quota. */
export interface Grant {
  numbers: Record<string, number>;
}

export interface Refusal {
  quota: string;
  /** The window is full, a 429 holds everyone back, or a live run goes first. */
  cause: 'full' | 'held' | 'live';
  waitMs: number;
}

/** A quota as the SQL type `_tidemark.quota`. */
function forSql(quota: Quota): object {
  const resets = resetsAround(quota, Date.now()).map(iso);
  return { ...quota, per: `${quota.per} ms`, margin: `${quota.margin} ms`, resets };
}

export async function registerQuotas(db: Db, quotas: readonly Quota[]): Promise<void> {
  await db.query('insert into _tidemark.quotas (name) select unnest($1::text[]) on conflict do nothing', [
    quotas.map(({ name }) => name),
  ]);
}

export async function requestGrant(
  db: Db,
  id: AttemptId,
  quotas: readonly Quota[],
  amount: number,
): Promise<Grant | Refusal> {
  const [row] = await db.query<{ answer: Grant | Refusal | null }>(
    'select _tidemark.grant_requests($1, $2, $3, $4) as answer',
    [id.run, id.attempt, JSON.stringify(quotas.map(forSql)), amount],
  );
  if (!row?.answer) throw new Superseded();
  return row.answer;
}

/** How long until there is room for this many requests. */
export async function timeUntilRoom(db: Db, quota: Quota, live: boolean, amount: number): Promise<number> {
  const [row] = await db.query<{ ms: number | null }>(
    `select ceil(1000 * extract(epoch from
       _tidemark.room_at(json_populate_record(null::_tidemark.quota, $1), $2, $3) - clock_timestamp())) as ms`,
    [forSql(quota), live, amount],
  );
  return Math.max(row?.ms ?? 0, 0);
}

/** Counts a grant from now, because its request left later than the margin allows for. */
export async function postdateGrant(db: Db, { numbers }: Grant): Promise<void> {
  await db.query(
    `update _tidemark.grants set at = clock_timestamp()
     from json_each_text($1) late where quota = late.key and number = late.value::bigint`,
    [numbers],
  );
}

export async function holdQuotas(db: Db, quotas: readonly Quota[], ms: number): Promise<void> {
  await db.query(
    `update _tidemark.quotas set held_until = greatest(held_until, clock_timestamp() + $2)
     where name in (select name from _tidemark.quotas where name = any ($1) order by name for update)`,
    [quotas.map(({ name }) => name), `${ms} ms`],
  );
}

/** The grants of the last few windows, in groups small enough that none blurs a window's edge by much. */
export async function readQuotaUse(db: Db, quota: Quota, windows: number): Promise<QuotaUse> {
  const [grants, [state]] = await Promise.all([
    db.query<QuotaUse['grants'][number]>(
      `select max(at) as at, sum(amount) as amount, bulk_number is null as live
       from _tidemark.grants
       where quota = $1 and at > now() - $2::interval
       group by floor(extract(epoch from at) * 1000 / $3), bulk_number is null
       order by 1`,
      // A day of a calendar quota may have 25 hours.
      [quota.name, `${Math.round(quota.per * (windows + 0.1) + 2 * quota.margin)} ms`, quota.per / 1440],
    ),
    db.query<{ heldUntil: number | null }>(
      'select held_until as "heldUntil" from _tidemark.quotas where name = $1',
      [quota.name],
    ),
  ]);
  return { grants, heldUntil: state?.heldUntil ?? 0 };
}

/** Keeps at least a day, so that a quota whose window is widened still sees recent requests. */
export async function pruneGrants(db: Db, quota: Quota): Promise<void> {
  await db.query('delete from _tidemark.grants where quota = $1 and at < now() - $2::interval', [
    quota.name,
    `${Math.max(4 * (quota.per + quota.margin), DAY)} ms`,
  ]);
}
