import type { Db } from './database.js';
import { Superseded, type AttemptId } from './runs.js';

export async function findAnswer(db: Db, run: number, request: string): Promise<Buffer | undefined> {
  const [row] = await db.query<{ sealed: Buffer }>(
    'select sealed from _tidemark.answers where run = $1 and request = $2',
    [run, request],
  );
  return row?.sealed;
}

export async function keepAnswer(db: Db, id: AttemptId, request: string, sealed: Buffer): Promise<void> {
  const kept = await db.query(
    `with run as (
       update _tidemark.runs set kept_bytes = kept_bytes + length($4::bytea)
       where id = $1 and attempt = $2 and state = 'running' and reported_at is null returning id
     )
     insert into _tidemark.answers (run, request, sealed) select id, $3, $4 from run
     on conflict (run, request) do update set sealed = excluded.sealed
     returning run`,
    [id.run, id.attempt, request, sealed],
  );
  if (kept.length === 0) throw new Superseded();
}

export async function forgetAnswer(db: Db, id: AttemptId, request: string): Promise<void> {
  await db.query(
    'delete from _tidemark.answers where run = $1 and request = $3 and _tidemark.is_current($1, $2)',
    [id.run, id.attempt, request],
  );
}
