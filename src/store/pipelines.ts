import { InputError } from '../core/errors.js';
import type { Pipeline } from '../core/define/pipeline.js';
import type { Db } from './database.js';

export interface Registration {
  name: string;
  unit: string;
  zone: string;
  concurrency: number;
  deployedAt: number;
}

export async function registrations(db: Db): Promise<Map<string, Registration>> {
  const rows = await db.query<Registration>(
    'select name, unit, zone, concurrency, deployed_at as "deployedAt" from _tidemark.pipelines',
  );
  return new Map(rows.map((row) => [row.name, row]));
}

export function hasSameCalendar({ calendar }: Pipeline, { unit, zone }: Registration): boolean {
  return calendar.unit === unit && calendar.zone === zone;
}

/** Refuses pipelines that the database doesn't know in this shape. */
export async function requireDeployed(db: Db, pipelines: readonly Pipeline[]): Promise<void> {
  const known = await registrations(db);
  for (const pipeline of pipelines) {
    const registration = known.get(pipeline.name);
    if (registration && hasSameCalendar(pipeline, registration)) continue;
    const problem = registration ? 'was deployed with another calendar or zone' : 'is not deployed';
    throw new InputError(`Pipeline '${pipeline.name}' ${problem}. Run 'tidemark deploy'.`, 'pipeline');
  }
}

export async function register(db: Db, { name, calendar, concurrency }: Pipeline): Promise<void> {
  await db.query(
    `insert into _tidemark.pipelines (name, unit, zone, concurrency) values ($1, $2, $3, $4)
     on conflict (name) do update set unit = $2, zone = $3, concurrency = $4`,
    [name, calendar.unit, calendar.zone, concurrency],
  );
}

/** Whether anything is loaded, or about to be. */
export async function hasData(db: Db, pipeline: string): Promise<boolean> {
  const rows = await db.query(
    `select where exists (select from _tidemark.ledger where pipeline = $1)
       or exists (select from _tidemark.runs where pipeline = $1 and ended_at is null)`,
    [pipeline],
  );
  return rows.length > 0;
}
