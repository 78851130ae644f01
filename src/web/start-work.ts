// Turns the start form into a plan, and a confirmed plan into a backfill.
import { createHash, randomBytes } from 'node:crypto';
import { describeError, InputError, UnreachableError } from '../core/errors.js';
import type { PipelineInfo, Plan } from '../core/api/reports.js';
import type { PlanRequest } from '../core/api/request.js';
import { quote } from '../core/text.js';
import type { Tidemark } from '../core/api/tidemark.js';
import type { Fields } from './fields.js';

export interface Preview {
  plan: Plan;
  /** Confirming sends these back: what was shown, and an id that makes a second click start nothing. */
  digest: string;
  id: string;
}

export interface Outcome {
  preview?: Preview;
  /** The plan is no longer the one that was confirmed, so nothing started. */
  changed?: boolean;
  error?: InputError | UnreachableError;
  started?: string;
}

export const PARAM_PREFIX = 'params.';

/** Previews the form's plan. With `confirmedBy`, starts it, if it is still the plan that was previewed. */
export async function submit(
  tidemark: Tidemark,
  { name }: PipelineInfo,
  fields: Fields,
  confirmedBy: string | undefined,
): Promise<Outcome> {
  let preview: Preview | undefined;
  try {
    const plan = await planOf(tidemark, name, fields);
    preview = { plan, digest: digestOf(plan), id: `web-${randomBytes(5).toString('hex')}` };
    const { id, digest, reason } = fields;
    if (!confirmedBy || !id) return { preview };
    // The first of two clicks may itself be what changed the plan.
    if (digest !== preview.digest)
      return (await exists(tidemark, id)) ? { started: id } : { preview, changed: true };
    // If starting fails halfway, trying again must not start a second one.
    preview.id = id;
    return { started: (await tidemark.start(plan, { id, reason, actor: confirmedBy })).id };
  } catch (error) {
    if (error instanceof InputError || error instanceof UnreachableError) return { preview, error };
    throw error;
  }
}

function planOf(tidemark: Tidemark, pipeline: string, fields: Fields): Promise<Plan> {
  const { mode = '', from, to } = fields;
  const options = optionsOf(fields);
  const request = { ...options, textParams: paramsOf(fields) };
  switch (mode) {
    case 'range':
      if (!from) throw new InputError('Expected the first key of the range, got nothing.', 'from');
      return tidemark.plan(pipeline, { ...request, from, to, rerun: Boolean(fields.rerun) });
    case 'missing':
    case 'failed':
    case 'stale':
      return tidemark.plan(pipeline, { ...request, [mode]: true });
    case 'keys':
      return tidemark.planTrigger(pipeline, {
        ...request,
        keys: fields.keys?.split(/[\s,;]+/).filter(Boolean),
      });
    case 'conf':
      return tidemark.planTrigger(pipeline, { ...options, conf: parseConf(fields.conf ?? '{}') });
    default:
      throw new InputError(`Expected a way to choose partitions, got ${quote(mode)}.`);
  }
}

function optionsOf({ concurrency, at, reverse, upstream, downstream }: Fields): PlanRequest {
  if (concurrency && !/^\d+$/.test(concurrency)) {
    throw new InputError(`Expected a whole number, got ${quote(concurrency)}.`, 'concurrency');
  }
  return {
    at,
    concurrency: concurrency ? Number(concurrency) : undefined,
    reverse: Boolean(reverse),
    upstream: Boolean(upstream),
    downstream: Boolean(downstream),
  };
}

function paramsOf(fields: Fields): Record<string, string> {
  return Object.fromEntries(
    Object.entries(fields)
      .filter(([name]) => name.startsWith(PARAM_PREFIX))
      .map(([name, text]) => [name.slice(PARAM_PREFIX.length), text!]),
  );
}

function parseConf(text: string): Record<string, unknown> {
  let conf: unknown;
  try {
    conf = JSON.parse(text);
  } catch (error) {
    throw new InputError(`Expected a JSON object. ${describeError(error)}`, 'conf');
  }
  if (conf && typeof conf === 'object' && !Array.isArray(conf)) return conf as Record<string, unknown>;
  throw new InputError(`Expected a JSON object, got ${quote(conf)}.`, 'conf');
}

/** Covers what would run and what it would overwrite. Forecasts move with the clock, so they are left out. */
function digestOf(plan: Plan): string {
  const stages = [...plan.upstream, plan, ...plan.downstream].map(
    ({ pipeline, run, params, concurrency }) => [pipeline, run, params, concurrency],
  );
  return createHash('sha256')
    .update(JSON.stringify([plan.at, stages]))
    .digest('base64url');
}

async function exists(tidemark: Tidemark, id: string): Promise<boolean> {
  try {
    await tidemark.backfill(id).show();
    return true;
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}
