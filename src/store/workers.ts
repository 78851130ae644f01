import type { Db } from './database.js';

export async function markAlive(db: Db, worker: string): Promise<void> {
  await db.query(
    'insert into _tidemark.workers (id, seen_at) values ($1, now()) on conflict (id) do update set seen_at = now()',
    [worker],
  );
}

/** Forgets this worker, and those that died without saying so. */
export async function markStopped(db: Db, worker: string): Promise<void> {
  await db.query(`delete from _tidemark.workers where id = $1 or seen_at < now() - interval '1 hour'`, [
    worker,
  ]);
}

export async function countWorkers(db: Db): Promise<number> {
  const [row] = await db.query<{ count: number }>(
    `select count(*) from _tidemark.workers where seen_at > now() - interval '8 seconds'`,
  );
  return row!.count;
}
