import type { Db } from './database.js';

/** When a deploy last changed anything, as far as the record goes back. */
export async function latestDeploy(db: Db): Promise<number | undefined> {
  const [event] = await db.query<{ at: number }>(
    `select at from _tidemark.events where action = 'deploy' order by id desc limit 1`,
  );
  return event?.at;
}
