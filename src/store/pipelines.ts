import { isDeepStrictEqual } from 'node:util';
import { shapeOf, type Pipeline, type Shape } from '../core/define/pipeline.js';
import { InputError } from '../core/errors.js';
import { isSameZone } from '../core/time/zone.js';
import type { Db } from './database.js';

export interface Registration {
  name: string;
  unit: string;
  zone: string;
  dimension: string | null;
  concurrency: number;
  deployedAt: number;
  /** `deploy` has registered it, and not only a worker. From then on only `deploy` changes it. */
  isDeployed: boolean;
  follows: string[];
  followsPaused: boolean;
  /** Its latest revision. Zero, with no shape, until this release has registered it. */
  revision: number;
  shape: Shape | null;
}

/** By name. Without `names`, all of them. */
export async function registrations(db: Db, names?: string[]): Promise<Map<string, Registration>> {
  const rows = await db.query<Registration>(
    `select name, unit, zone, dimension, concurrency, deployed_at as "deployedAt", is_deployed as "isDeployed",
       follows, follows_paused as "followsPaused", coalesce(latest.number, 0) as revision, latest.shape
     from _tidemark.pipelines left join lateral (
       select number, shape from _tidemark.revisions where pipeline = name order by number desc limit 1
     ) latest on true
     where $1::text[] is null or name = any ($1)`,
    [names],
  );
  return new Map(rows.map((row) => [row.name, row]));
}

export function hasSameCalendar({ calendar }: Pipeline, { unit, zone }: Registration): boolean {
  return calendar.unit === unit && isSameZone(calendar.zone, zone);
}

/** How a definition differs from what is deployed, in what would make its requests mean something else. */
export function differenceFrom(registration: Registration, pipeline: Pipeline): string | undefined {
  const { version, tables, unit, zone, dimension } = shapeOf(pipeline);
  const differs = (what: string, deployed: string | number, given: string | number): string =>
    `was deployed with ${what} ${deployed}, and this config has ${given}`;
  if (!hasSameCalendar(pipeline, registration)) {
    return differs(
      'another calendar or zone:',
      `${registration.unit}s in ${registration.zone}`,
      `${unit}s in ${zone}`,
    );
  }
  if (dimension !== registration.dimension)
    return differs('each:', registration.dimension ?? 'none', dimension ?? 'none');

  const { shape, isDeployed } = registration;
  if (!shape || !isDeployed) return undefined;
  if (version !== shape.version) return differs('version', shape.version, `version ${version}`);
  if (isDeepStrictEqual(tables, shape.tables)) return undefined;
  return differs('the tables', shape.tables.join(', ') || '(none)', tables.join(', ') || '(none)');
}

/** Refuses pipelines that the database doesn't know in this shape. */
export async function requireDeployed(
  db: Db,
  pipelines: readonly Pipeline[],
): Promise<Map<string, Registration>> {
  const known = await registrations(
    db,
    pipelines.map(({ name }) => name),
  );
  for (const pipeline of pipelines) {
    const registration = known.get(pipeline.name);
    const problem = registration ? differenceFrom(registration, pipeline) : 'is not deployed';
    if (problem === undefined) continue;
    const advice = registration
      ? "Use the deployed config, or run 'tidemark deploy'."
      : "Run 'tidemark deploy'.";
    throw new InputError(`Pipeline '${pipeline.name}' ${problem}. ${advice}`, 'pipeline');
  }
  return known;
}

export async function register(db: Db, pipeline: Pipeline, isDeployed: boolean): Promise<void> {
  const { name, calendar, each, concurrency, followsUpstream, after } = pipeline;
  // Like a cron, following starts only with a deploy.
  const follows = followsUpstream && isDeployed ? after.map((upstream) => upstream.name) : [];
  await db.query(
    `insert into _tidemark.pipelines (name, unit, zone, dimension, concurrency, is_deployed, follows)
     values ($1, $2, $3, $4, $5, $6, $7)
     on conflict (name) do update
     set unit = $2, zone = $3, dimension = $4, concurrency = $5, is_deployed = $6, follows = $7`,
    [name, calendar.unit, calendar.zone, each?.dimension, concurrency, isDeployed, follows],
  );
}

/** For pipelines that the config no longer has. Returns their names. */
export async function stopFollowingExcept(db: Db, names: string[]): Promise<string[]> {
  const rows = await db.query<{ name: string }>(
    `with dropped as (delete from _tidemark.news where follower <> all ($1))
     update _tidemark.pipelines set follows = '{}' where follows <> '{}' and name <> all ($1) returning name`,
    [names],
  );
  return rows.map(({ name }) => name);
}

export async function addRevision(db: Db, pipeline: Pipeline): Promise<void> {
  await db.query(
    `insert into _tidemark.revisions (pipeline, number, shape)
     select $1, coalesce(max(number), 0) + 1, $2 from _tidemark.revisions where pipeline = $1 on conflict do nothing`,
    [pipeline.name, shapeOf(pipeline)],
  );
}

/** The latest revision with this definition's shape, which is added if there is none. */
export async function revisionFor(db: Db, pipeline: Pipeline): Promise<number> {
  const [found] = await db.query<{ number: number | null }>(
    'select max(number) as number from _tidemark.revisions where pipeline = $1 and shape = $2',
    [pipeline.name, shapeOf(pipeline)],
  );
  if (found!.number !== null) return found!.number;
  await addRevision(db, pipeline);
  return revisionFor(db, pipeline);
}

/** When each version of these pipelines was deployed, oldest first. */
export function readVersions(
  db: Db,
  pipelines: string[],
): Promise<{ pipeline: string; version: number; at: number }[]> {
  return db.query(
    `select pipeline, (shape ->> 'version')::integer as version, at from _tidemark.revisions
     where pipeline = any ($1) order by number`,
    [pipelines],
  );
}

/** Whether anything is loaded or set aside, or about to be. */
export async function hasData(db: Db, pipeline: string): Promise<boolean> {
  const rows = await db.query(
    `select where exists (select from _tidemark.ledger where pipeline = $1)
       or exists (select from _tidemark.shelved_entries where pipeline = $1)
       or exists (select from _tidemark.run_partitions where pipeline = $1 and outcome is null)`,
    [pipeline],
  );
  return rows.length > 0;
}
