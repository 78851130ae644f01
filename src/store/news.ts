// The inbox of pipelines that have `schedule: 'upstream'`. `tell_followers` fills it.
import type { Db, Session } from './database.js';

export interface NewsRow {
  upstream: string;
  member: string;
  start: number;
  end: number;
  isFirst: boolean;
}

export async function followersWithNews(db: Db): Promise<Set<string>> {
  const sql = 'select distinct follower from _tidemark.news where due_at <= clock_timestamp()';
  return new Set((await db.query<{ follower: string }>(sql)).map(({ follower }) => follower));
}

export function takeNews(session: Session, follower: string): Promise<NewsRow[]> {
  return session.query(
    `delete from _tidemark.news
     where (follower, upstream, member, starts_at) in (
       select follower, upstream, member, starts_at from _tidemark.news
       where follower = $1 and (due_at <= clock_timestamp() or due_at = 'infinity') for update skip locked)
     returning upstream, member, starts_at as start, ends_at as "end", is_first as "isFirst"`,
    [follower],
  );
}

/** Puts news back until `dueAt`, or with null until there is other news. */
export async function postponeNews(
  session: Session,
  follower: string,
  news: (NewsRow & { dueAt: number | null })[],
): Promise<void> {
  await session.query(
    `insert into _tidemark.news as n (follower, upstream, member, starts_at, ends_at, is_first, due_at)
     select $1, upstream, member, to_timestamp(start / 1000), to_timestamp("end" / 1000), "isFirst", coalesce(to_timestamp("dueAt" / 1000), 'infinity')
     from json_to_recordset($2) as given (upstream text, member text, start float8, "end" float8, "isFirst" boolean, "dueAt" float8)
     on conflict (follower, upstream, member, starts_at) do update set is_first = n.is_first or excluded.is_first`,
    [follower, JSON.stringify(news)],
  );
}

/** Says whether that changed anything. What a pause passes over stays missing. */
export async function setFollowingPaused(db: Db, follower: string, paused: boolean): Promise<boolean> {
  const changed = await db.query(
    `with dropped as (delete from _tidemark.news where follower = $1 and $2)
     update _tidemark.pipelines set follows_paused = $2 where name = $1 and follows_paused <> $2 returning name`,
    [follower, paused],
  );
  return changed.length > 0;
}

/** Partitions whose latest run was started by an upstream's load, and failed. No tick answers for these. */
export function failedFollowUps(
  db: Db,
): Promise<{ pipeline: string; member: string; key: string; error: string }[]> {
  return db.query(
    `select f.pipeline, f.member, f.key, f.error
     from _tidemark.pipelines p
     join _tidemark.failures f on f.pipeline = p.name
     join _tidemark.backfills b on b.id = f.backfill
     where p.follows <> '{}' and b.cause = 'schedule' and not exists (
       select from _tidemark.run_partitions again
       where (again.pipeline, again.key, again.member) = (f.pipeline, f.key, f.member)
         and (again.outcome is null or again.expires_at <= clock_timestamp()))
     order by f.starts_at, f.member`,
  );
}
