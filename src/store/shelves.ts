// The register of shelves: tables in which a backfill's held or replaced rows are set aside.
import type { BackfillRow } from './backfills.js';
import { lock, type Db, type Session } from './database.js';

export interface ShelfRecord<Layout> {
  name: string;
  backfill: string;
  pipeline: string;
  /** As the ledger names it. */
  target: string;
  /** Null for a hold's. */
  keep: number | null;
  layout: Layout;
}

/** When a pipeline's kept rows of a backfill go. Null for a hold's, and until the backfill has ended. */
const UNTIL = `max(case when b.ended_at is not null then greatest(b.ended_at, s.made_at) + s.keep_ms * interval '1 ms' end)`;
const SHELVES = '_tidemark.shelves s join _tidemark.backfills b on b.id = s.backfill';
const BYTES = `sum(pg_total_relation_size(to_regclass('_tidemark.' || s.name)))`;

/** Creates a shelf unless it is there. Runs of one backfill may ask at once. */
export async function ensureShelf<Layout>(
  db: Db,
  shelf: ShelfRecord<Layout>,
  columns: string,
): Promise<void> {
  const { name, backfill, pipeline, target, keep, layout } = shelf;
  if ((await db.query('select from _tidemark.shelves where name = $1', [name])).length > 0) return;
  await db.transaction(async (session) => {
    const added = await session.query(
      `insert into _tidemark.shelves (name, backfill, pipeline, target, keep_ms, layout)
       values ($1, $2, $3, $4, $5, $6) on conflict do nothing returning name`,
      [name, backfill, pipeline, target, keep, JSON.stringify(layout)],
    );
    if (added.length > 0) await session.script(`create table _tidemark.${name} (${columns})`);
  });
}

/** In the order that their tables were written. Those whose time is up are left out. */
export function readShelves<Layout>(db: Db, backfill: string): Promise<ShelfRecord<Layout>[]> {
  return db.query(
    `select name, backfill, pipeline, target, keep_ms as keep, layout from _tidemark.shelves
     where backfill = $1 and pipeline in (
       select s.pipeline from ${SHELVES} where b.id = $1 group by s.pipeline having coalesce(${UNTIL} > clock_timestamp(), true))
     order by made_at`,
    [backfill],
  );
}

/** What a backfill has on its shelves, if anything. */
export async function measureShelves(
  db: Db,
  backfill: string,
): Promise<{ bytes: number; until: number | null } | undefined> {
  const [found] = await db.query<{ bytes: number; until: number | null }>(
    `select coalesce(${BYTES}, 0) as bytes, ${UNTIL} as until from ${SHELVES} where b.id = $1
     having count(*) > 0 and coalesce(${UNTIL} > clock_timestamp(), true)`,
    [backfill],
  );
  return found;
}

/** Over all backfills. */
export async function measureAllShelves(db: Db): Promise<{ backfills: number; bytes: number }> {
  const [all] = await db.query<{ backfills: number; bytes: number }>(
    `select count(distinct backfill) as backfills, coalesce(${BYTES}, 0) as bytes from _tidemark.shelves s`,
  );
  return all!;
}

/** Records what became of a backfill's rows, and drops what has no use after that: all but what a publish has kept. */
export async function settleShelves(
  session: Session,
  backfill: string,
  fate: NonNullable<BackfillRow['fate']>,
): Promise<void> {
  await session.query('update _tidemark.backfills set fate = $2 where id = $1', [backfill, fate]);
  const spent = await session.query<{ name: string }>(
    'select name from _tidemark.shelves where backfill = $1 and (keep_ms is null or $2)',
    [backfill, fate !== 'published'],
  );
  await dropShelves(
    session,
    backfill,
    spent.map(({ name }) => name),
  );
}

/** A pipeline's entries go with its last shelf. */
async function dropShelves(session: Session, backfill: string, names: string[]): Promise<void> {
  if (names.length === 0) return;
  await session.query('delete from _tidemark.shelves where name = any ($1)', [names]);
  await session.query(
    `delete from _tidemark.shelved_entries
     where owner = $1 and pipeline not in (select pipeline from _tidemark.shelves where backfill = $1)`,
    [backfill],
  );
  await session.script(`drop table if exists ${names.map((name) => `_tidemark.${name}`).join(', ')}`);
}

/** Drops the kept rows whose time is up. It passes over a backfill that is in use. */
export async function dropExpiredShelves(db: Db): Promise<void> {
  const expired = `select s.backfill, s.pipeline, array_agg(s.name) as names from ${SHELVES}
    where b.id = coalesce($1, b.id) group by 1, 2 having ${UNTIL} <= clock_timestamp()`;
  for (const { backfill } of await db.query<{ backfill: string }>(expired, [null])) {
    await db.transaction(async (session) => {
      const locked = await session.query(
        'select from _tidemark.backfills where id = $1 for no key update skip locked',
        [backfill],
      );
      if (locked.length === 0) return;
      for (const { names } of await session.query<{ names: string[] }>(expired, [backfill])) {
        await dropShelves(session, backfill, names);
      }
    });
  }
}

/** Keeps a pipeline's publishes, undos, adoptions and invalidations in line, until the transaction ends. */
export function lockRewrites(session: Session, pipeline: string): Promise<void> {
  return lock(session, `rewrite ${pipeline}`, '5min');
}
