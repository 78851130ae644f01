import type { Db } from './database.js';
import { Superseded, type AttemptId } from './attempts.js';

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
       update _tidemark.attempts set kept_bytes = kept_bytes + length($4::bytea)
       where run = $1 and number = $2 and reported_at is null returning run as id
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
