import { readdirSync, readFileSync } from 'node:fs';
import { InputError } from '../core/errors.js';
import { lock, type Db, type Session } from './database.js';

/** A folder for each version, whose files run in order. A released one is never edited. */
const MIGRATIONS = new URL('migrations/', import.meta.url);
const versions = readdirSync(MIGRATIONS).sort();

export const SCHEMA_VERSION = versions.length;

/** Zero if nothing has been deployed. A newer schema is refused, since this release could damage it. */
export async function schemaVersion(db: Db): Promise<number> {
  // Not to_regclass, whose cache may predate the lock that this transaction waited for.
  const tables = await db.query(
    `select from pg_tables where (schemaname, tablename) = ('_tidemark', 'migrations')`,
  );
  if (tables.length === 0) return 0;
  const [row] = await db.query<{ version: number }>(
    'select max(version) as version from _tidemark.migrations',
  );
  const { version } = row!;
  if (version > SCHEMA_VERSION) {
    throw new InputError(
      `The database has schema version ${version}, which is newer than this release's ${SCHEMA_VERSION}. ` +
        'Upgrade the tidemark package.',
    );
  }
  return version;
}

/** Brings the schema up to date, and keeps other deploys out until the transaction ends. */
export async function migrate(session: Session): Promise<string[]> {
  await lock(session, 'deploy', '5min');
  const current = await schemaVersion(session);
  if (current === 0) {
    // Not named `tidemark`: a role of that name would have it on its search path, and users' tables would land in it.
    await session.script(`
      create schema if not exists _tidemark;
      create table _tidemark.migrations (version integer primary key, applied_at timestamptz not null default now())`);
  }
  for (const version of versions.slice(current)) {
    const folder = new URL(`${version}/`, MIGRATIONS);
    for (const file of readdirSync(folder).sort())
      await session.script(readFileSync(new URL(file, folder), 'utf8'));
    await session.query('insert into _tidemark.migrations (version) values ($1)', [Number(version)]);
  }
  return current < SCHEMA_VERSION ? [`Migrate the ledger to schema version ${SCHEMA_VERSION}`] : [];
}

/** The project's id. It is refused until `deploy` has brought the schema up to date. */
export async function projectId(db: Db): Promise<string> {
  const version = await schemaVersion(db);
  if (version < SCHEMA_VERSION) {
    const problem =
      version === 0 ? 'Nothing is deployed to this database' : "The database's schema is out of date";
    throw new InputError(`${problem}. Run 'tidemark deploy'.`);
  }
  const [project] = await db.query<{ id: string }>('select id from _tidemark.project');
  return project!.id;
}
