import { z } from 'zod';
import { checkedColumns, checksSchema } from './checks.js';
import type { StepContext } from './context.js';
import { DAY, MINUTE, SECOND } from '../time/duration.js';
import { InputError } from '../errors.js';
import { pipelineOptions, retry, type Settings } from './options.js';
import type { Output, Pipeline, PipelineBuilder, PipelineOptions, Step } from './pipeline.js';
import { uniqueQuotas, type Quota } from './quota.js';
import type { Target } from './target.js';
import { didYouMean, quote } from '../text.js';
import { UNITS } from '../time/units.js';
import * as v from '../validate.js';

const stepShape = {
  quota: z
    .preprocess((value) => [value ?? []].flat(), z.array(v.madeBy<Quota>('quota', 'a quota()')))
    .default([]),
  timeout: v.positiveDuration.refine((ms) => ms <= 7 * DAY, 'Expected at most 7d').default(30 * MINUTE),
  retry,
  waitUpTo: v.duration.optional(),
};
const stepOptions = v.options(stepShape);

const replaceOptions = v.options({
  ...stepShape,
  checks: z.record(z.string(), z.unknown()).default({}),
  allowEmpty: z.boolean().default(false),
  scope: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).default({}),
});

const target = v.madeBy<Target>('target', 'a table()');

type Work = (context: StepContext) => unknown;

class Builder {
  constructor(
    readonly name: string,
    private readonly settings: Settings,
    private readonly steps: readonly Step[],
  ) {}

  step(name: string, work: Work, options: unknown = {}): Builder {
    const checked = v.validate(this.#subject(`step ${quote(name)}`), stepOptions, options);
    return new Builder(this.name, this.settings, this.#stepsWith(name, work, checked));
  }

  run(name: string, work: Work, options?: unknown): Pipeline {
    return this.#finish(this.step(name, work, options).steps, []);
  }

  replace(into: Target | Record<string, Target>, rows: Work, options: unknown = {}): Pipeline {
    const subject = this.#subject('replace');
    const { checks, allowEmpty, scope, ...rest } = v.validate(subject, replaceOptions, options);
    const dimension = this.settings.each?.dimension;
    if (dimension !== undefined && Object.hasOwn(scope, dimension)) {
      throw new InputError(
        `${subject}: scope: ${quote(dimension)} is the dimension of each, which the engine fills`,
      );
    }
    const isSingle = into?.kind === 'target';
    const targets = v.validate(subject, z.record(z.string(), target), isSingle ? { rows: into } : into);
    const labels = Object.keys(targets);
    if (labels.length === 0) throw new InputError(`${subject}: Expected at least one table`);
    const perLabel = v.options(Object.fromEntries(labels.map((label) => [label, z.unknown().optional()])));
    const checksOf = isSingle ? { rows: checks } : v.validate(`${subject}: checks`, perLabel, checks);

    const outputs = Object.entries(targets).map(([label, target]): Output => {
      const checks = v.validate(`${subject}: checks`, checksSchema, checksOf[label] ?? {});
      requireColumns(`${subject}: scope`, target, Object.keys(scope));
      if (dimension !== undefined) requireColumns(this.#subject('each'), target, [dimension]);
      requireColumns(`${subject}: checks`, target, checkedColumns(checks));
      const sortedScope = Object.keys(scope).sort();
      const id = target.name + (sortedScope.length > 0 ? JSON.stringify(scope, sortedScope) : '');
      return { label, id, target, scope, checks, allowEmpty };
    });
    const work: Work =
      isSingle && typeof rows === 'function' ? async (context) => ({ rows: await rows(context) }) : rows;
    const name = `replace_${outputs[0]!.target.name.replace(/\W/g, '_')}`.slice(0, 63);
    return this.#finish(this.#stepsWith(name, work, rest), outputs);
  }

  #subject(part: string): string {
    return `Pipeline '${this.name}': ${part}`;
  }

  #stepsWith(name: string, work: Work, options: z.output<typeof stepOptions>): Step[] {
    const subject = this.#subject(`step ${quote(name)}`);
    v.validate(subject, v.name, name);
    if (typeof work !== 'function')
      throw new InputError(`${subject}: Expected a function, got ${quote(work)}`);
    if (this.steps.some((step) => step.name === name))
      throw new InputError(`${subject}: Two steps have this name`);
    const { retry, schedule, followsUpstream, calendar } = this.settings;
    const catchupWindow = followsUpstream ? UNITS[calendar.unit].longest : schedule?.catchupWindow;
    const step: Step = {
      name,
      work,
      quotas: uniqueQuotas(options.quota),
      timeout: options.timeout,
      retries: options.retry.retries ?? retry.retries ?? 2,
      retryDelay: options.retry.delay ?? retry.delay ?? 10 * SECOND,
      waitUpTo: options.waitUpTo ?? catchupWindow ?? 0,
    };
    return [...this.steps, step];
  }

  #finish(steps: readonly Step[], outputs: readonly Output[]): Pipeline {
    const dependencies = [...this.settings.dependencies];
    const finished: Pipeline = {
      kind: 'pipeline',
      name: this.name,
      ...this.settings,
      dependencies,
      steps,
      outputs,
    };
    if (finished.afterPrevious) dependencies.push({ upstream: finished, back: 0, allowLost: false });
    return Object.freeze(finished);
  }
}

function requireColumns(subject: string, target: Target, named: string[]): void {
  const columns = target.columns.map(({ name }) => name);
  const unknown = named.find((name) => !columns.includes(name));
  if (unknown !== undefined) {
    throw new InputError(
      `${subject}: ${target.name} has no column ${quote(unknown)}.${didYouMean(unknown, columns)}`,
    );
  }
}

/** Starts a definition. Add steps with `.step()`, and end it with `.replace()` or `.run()`. */
export function pipeline<
  Params = Record<string, never>,
  Batch extends number = never,
  Dimension extends string = never,
>(
  name: string,
  options: PipelineOptions<Params, Batch, Dimension>,
): PipelineBuilder<Params, Record<never, never>, Batch, Dimension> {
  v.validate('Pipeline name', v.name, name);
  const settings = v.validate(`Pipeline '${name}'`, pipelineOptions, options);
  // The builder checks values when it runs; `PipelineBuilder` is what tracks their types.
  return new Builder(name, settings, []) as unknown as PipelineBuilder<
    Params,
    Record<never, never>,
    Batch,
    Dimension
  >;
}
