import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { LogLine, LogOptions, Logs } from '../../core/api/logs.js';
import type { Pipeline } from '../../core/define/pipeline.js';
import { SECOND } from '../../core/time/duration.js';
import * as v from '../../core/validate.js';
import { now } from '../../store/database.js';
import { readLogs, type LogQuery } from '../../store/logs.js';
import type { Project } from '../project.js';
import { parseOptionalLabel } from './request.js';

const POLL = 0.5 * SECOND;
/** Lines are stamped before their commit shows them, so each look goes back this far. */
const OVERLAP = 3 * SECOND;
const MOST_LINES = 100_000;

export async function logs(
  project: Project,
  given: Pipeline | string,
  options: LogOptions = {},
): Promise<Logs> {
  const query = queryFor(project.pipeline(given), options);
  return {
    pipeline: query.pipeline,
    lines: await readLogs(await project.deployedDb(), await project.id(), query),
  };
}

export async function* followLogs(
  project: Project,
  given: Pipeline | string,
  { signal, ...options }: LogOptions & { signal?: AbortSignal } = {},
): AsyncGenerator<LogLine> {
  const query = queryFor(project.pipeline(given), options);
  const [db, id] = [await project.deployedDb(), await project.id()];
  const nameOf = ({ run, number }: LogLine): string => `${run} ${number}`;
  const since = (after: number): Promise<LogLine[]> =>
    readLogs(db, id, { ...query, after, limit: MOST_LINES });

  let after = (await now(db)) - OVERLAP;
  // Recent lines that the limit leaves out must not come later as new ones.
  const recent = await since(after);
  const newest = await readLogs(db, id, query);
  let seen = new Set([...recent, ...newest].map(nameOf));
  yield* newest;

  while (!signal?.aborted) {
    await sleep(POLL, undefined, { signal }).catch(() => {});
    const lookedAt = await now(db);
    const lines = await since(after);
    yield* lines.filter((line) => !seen.has(nameOf(line)));
    seen = new Set(lines.map(nameOf));
    after = lookedAt - OVERLAP;
  }
}

function queryFor(pipeline: Pipeline, options: LogOptions): LogQuery {
  const { key, member = options.member } = parseOptionalLabel(pipeline, options.key);
  const limit = v.validate('logs: limit', z.int().min(1).max(MOST_LINES).default(1000), options.limit);
  return { pipeline: pipeline.name, key, member, backfill: options.backfill, after: 0, limit };
}
