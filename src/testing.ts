import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { logTo, withPartition, type Cause, type StepContext } from './core/define/context.js';
import { NO_MEMBER, parseLabel, parseMembers } from './core/define/members.js';
import { InputError, PermanentError, RateLimited } from './core/errors.js';
import { parseParams, storableParams } from './core/define/params.js';
import type { Pipeline } from './core/define/pipeline.js';
import { decodeResult, encodeResult } from './core/define/result.js';
import { didYouMean, plural, quote } from './core/text.js';
import type { Span } from './core/time/calendar.js';
import * as v from './core/validate.js';
import { rehearse } from './targets/phases/rehearse.js';
import { spoolOutputs, type SpanLoad } from './targets/phases/spool.js';

export interface TestOptions {
  /** Answers the steps' requests, and those for a file at a URL. Without it, a request is an error. */
  fetch?: (request: Request) => Response | Promise<Response>;
  /** Answers the steps' `query`. Without it, a query is an error. */
  query?: (text: string, values: readonly unknown[]) => unknown[] | Promise<unknown[]>;
  params?: Record<string, unknown>;
  /** Default: `trigger`. */
  cause?: Cause;
  /** With `batch`: the last key of the span. Default: the first. */
  to?: string;
  /** With `each`. The key may name it instead, as in `2025-01-31/acme`. */
  member?: string;
  /** Whether the last partition is still open. Default: what the clock says, on a calendar with `open`. */
  open?: boolean;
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
  to: z.string().optional(),
  member: z.string().optional(),
  open: z.boolean().optional(),
});

/**
 * Runs one partition, or one span, in this process, with no servers, and gives the rows that it would write.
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
  const withResults = (): StepContext =>
    withPartition({ ...context, results: structuredClone(run.results) }, pipeline.batch !== undefined);
  for (const { name, work } of pipeline.steps.slice(0, -1)) {
    run.results[name] = decodeResult(encodeResult(await work(withResults())));
  }
  const rowsByLabel = await pipeline.steps.at(-1)!.work(withResults());
  if (pipeline.outputs.length === 0) return run;

  const scratch = await mkdtemp(join(tmpdir(), 'tidemark-'));
  const load: SpanLoad = {
    pipeline,
    span: context.span.partitions,
    member: context.member ?? NO_MEMBER,
    fetch: context.fetch,
    query: undefined,
    log: context.log,
    signal: context.signal,
    directory: () => Promise.resolve(scratch),
  };
  try {
    for (const [index, spooled] of (await spoolOutputs(rowsByLabel, load)).entries()) {
      const { rows, failures } = await rehearse(spooled, load);
      if (failures.length > 0) throw new PermanentError(failures.join('\n'));
      run.tables[spooled.output.target.name] = rows;
      if (index === 0) run.rows = rows;
    }
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return run;
}

function spanOf({ name, calendar, batch }: Pipeline, key: string, { to = key, open }: TestOptions): Span {
  const first = calendar.parse(key);
  const last = calendar.parse(to);
  if (first.start < calendar.first.start)
    throw new InputError(`${quote(key)} is before since, ${calendar.first.key}.`);
  if (last.start < first.start)
    throw new InputError(`The span ends before it starts: from ${quote(key)} to ${quote(to)}.`, 'to');
  const periods = calendar.between(first.start, last.end);
  if (periods.length > (batch ?? 1)) {
    throw new InputError(
      `A run of ${name} loads at most ${plural(batch ?? 1, 'partition')}, got ${periods.length}.`,
      'to',
    );
  }
  if (open && !calendar.open)
    throw new InputError(`${name} loads no open partition, since its calendar lacks open: true.`, 'open');
  if (open === undefined && calendar.open) return calendar.span(periods, Date.now());
  return calendar.span(periods, open ? calendar.completeAt(last) - 1 : Infinity);
}

function memberOf({ name, each }: Pipeline, member: string | undefined): string | undefined {
  if (!each) {
    if (member === undefined) return undefined;
    throw new InputError(`${name} has no members, since it has no each.`, 'member');
  }
  if (member === undefined)
    throw new InputError(
      `${name} runs for each ${each.dimension}. Give runPartition() a member option.`,
      'member',
    );
  const known = typeof each.members === 'function' ? parseMembers([member]) : each.members;
  if (known.includes(member)) return member;
  throw new InputError(`${name} has no member ${quote(member)}.${didYouMean(member, known)}`, 'member');
}

async function contextFor(
  pipeline: Pipeline,
  key: string,
  options: TestOptions,
  run: TestRun,
): Promise<Omit<StepContext, 'results' | 'partition'>> {
  const named = pipeline.each ? parseLabel(key) : { key, member: undefined };
  const unanswered = (option: string, what: string): Error =>
    new PermanentError(`A step asked for ${what}. Give runPartition() a ${option} option that answers it.`);

  return {
    span: spanOf(pipeline, named.key, options),
    member: memberOf(pipeline, named.member ?? options.member),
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
