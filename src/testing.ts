import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { logTo, type Cause, type StepContext } from './core/define/context.js';
import { InputError, PermanentError, RateLimited } from './core/errors.js';
import { parseParams, storableParams } from './core/define/params.js';
import type { Pipeline } from './core/define/pipeline.js';
import { decodeResult, encodeResult } from './core/define/result.js';
import { quote } from './core/text.js';
import * as v from './core/validate.js';
import { spoolRows } from './sources/spool.js';
import { withCheckedRows } from './targets/local-rows.js';
import { readBack } from './targets/read-back.js';

export interface TestOptions {
  /** Answers the steps' requests, and those for a file at a URL. Without it, a request is an error. */
  fetch?: (request: Request) => Response | Promise<Response>;
  /** Answers the steps' `query`. Without it, a query is an error. */
  query?: (text: string, values: readonly unknown[]) => unknown[] | Promise<unknown[]>;
  params?: Record<string, unknown>;
  /** Default: `trigger`. */
  cause?: Cause;
}

export interface TestRun {
  /** The rows of the pipeline's table, or of its first. */
  rows: Record<string, unknown>[];
  /** Each table's rows, under the table's name. */
  tables: Record<string, Record<string, unknown>[]>;
  /** What each `.step()` returned, by name. */
  results: Record<string, unknown>;
  /** Calls of `fetch`, and what was passed to `spend`. */
  requests: number;
  logs: { level: string; message: string; fields?: Record<string, unknown> }[];
}

const callback = z.custom((value) => typeof value === 'function', 'Expected a function').optional();
const testOptions = v.options({
  fetch: callback,
  query: callback,
  params: z.looseObject({}).optional(),
  cause: z.enum(['schedule', 'trigger', 'backfill']).optional(),
});

/**
 * Runs one partition in this process, with no servers, and gives the rows that it would write.
 * Params, results, values, keys and checks are judged as in production. Nothing is retried: a step's error is thrown.
 */
export async function runPartition(
  pipeline: Pipeline,
  key: string,
  options: TestOptions = {},
): Promise<TestRun> {
  v.validate(
    'runPartition()',
    v.madeBy<Pipeline>('pipeline', 'a pipeline that ends with .replace() or .run()'),
    pipeline,
  );
  v.validate('runPartition()', testOptions, options);
  const run: TestRun = { rows: [], tables: {}, results: {}, requests: 0, logs: [] };
  const context = await contextFor(pipeline, key, options, run);

  // Each step gets a copy of its own, as it does on a worker.
  const withResults = (): StepContext => ({ ...context, results: structuredClone(run.results) });
  for (const { name, work } of pipeline.steps.slice(0, -1)) {
    run.results[name] = decodeResult(encodeResult(await work(withResults())));
  }
  const rowsByLabel = (await pipeline.steps.at(-1)!.work(withResults())) as
    Record<string, unknown> | undefined;

  const scratch = await mkdtemp(join(tmpdir(), 'tidemark-'));
  try {
    const shared = { ...context, unit: pipeline.calendar.unit, directory: () => Promise.resolve(scratch) };
    for (const [index, output] of pipeline.outputs.entries()) {
      const staged = await spoolRows(rowsByLabel?.[output.label], { ...shared, ...output });
      if (staged.format === 'sql')
        throw new InputError('sql() needs PostgreSQL, so runPartition() cannot run it.');
      const write = { ...shared, ...output, rows: staged, previous: undefined };
      const rows = await withCheckedRows(output.target, write, readBack);
      run.tables[output.target.name] = rows;
      if (index === 0) run.rows = rows;
    }
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return run;
}

async function contextFor(
  pipeline: Pipeline,
  key: string,
  options: TestOptions,
  run: TestRun,
): Promise<Omit<StepContext, 'results'>> {
  const { calendar } = pipeline;
  const period = calendar.parse(key);
  if (period.start < calendar.first.start)
    throw new InputError(`${quote(key)} is before since, ${calendar.first.key}.`);
  const unanswered = (option: string, what: string): Error =>
    new PermanentError(`A step asked for ${what}. Give runPartition() a ${option} option that answers it.`);

  return {
    partition: calendar.partition(period),
    span: calendar.span([period]),
    member: undefined,
    run: { id: `test-${pipeline.name}-${key}`, cause: options.cause ?? 'trigger' },
    params: await parseParams(pipeline, storableParams(pipeline, options.params ?? {})),
    async fetch(input, init) {
      const request = new Request(input, init);
      const { host, pathname } = new URL(request.url);
      if (!options.fetch) throw unanswered('fetch', host + pathname);
      run.requests++;
      const response = await options.fetch(request);
      if (response.status === 429) throw new RateLimited(`${host} answered 429`);
      return response;
    },
    spend(requests = 1) {
      run.requests += requests;
      return Promise.resolve();
    },
    async query<Row>(text: string, values: readonly unknown[] = []) {
      if (!options.query) throw unanswered('query', quote(text));
      return (await options.query(text, values)) as Row[];
    },
    log: logTo((level, message, fields) => run.logs.push({ level, message, ...(fields && { fields }) })),
    signal: new AbortController().signal,
  };
}
