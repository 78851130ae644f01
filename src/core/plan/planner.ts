import type { Period } from '../time/calendar.js';
import type { Pipeline } from '../define/pipeline.js';
import type { PlanStage } from '../api/reports.js';
import { uniquePeriods } from './selection.js';
import { latestToken, upstreamOf, type LedgerView, type UpstreamPartition } from './ledger-view.js';
import { someOf } from '../text.js';
import { isoOfBound } from '../time/units.js';

/** What is asked of one pipeline. */
export interface Wish {
  pipeline: Pipeline;
  /** Oldest first. */
  periods: Period[];
  /** Whether a partition runs although it is loaded. */
  reloads: (period: Period) => boolean;
}

export interface PlanSettings {
  ledger: LedgerView;
  now: number;
  reverse: boolean;
  concurrency: number | undefined;
  /** A pipeline's params: as given, and as canonical JSON with the defaults filled in. */
  paramsOf: (pipeline: Pipeline) => { given: Record<string, unknown>; canonical: string };
}

export function describeUpstream(partitions: UpstreamPartition[]): string {
  const names = [...new Set(partitions.map(({ pipeline }) => pipeline.name))];
  const keysOf = (name: string): string[] =>
    partitions.filter(({ pipeline }) => pipeline.name === name).map(({ period }) => period.key);
  return names.map((name) => `${name} ${someOf(keysOf(name))}`).join('; ');
}

/** Builds a plan a stage at a time, each knowing what the earlier ones will load. It reads and changes nothing. */
export class Planner {
  readonly #stages = new Map<string, PlanStage>();
  /** Filled on first use, since most plans have one stage and never ask. */
  readonly #plannedKeys = new Map<PlanStage, Set<string>>();

  constructor(private readonly settings: PlanSettings) {}

  stage({ pipeline, periods, reloads }: Wish): PlanStage {
    const { ledger, reverse, concurrency = Infinity, paramsOf } = this.settings;
    const params = paramsOf(pipeline);
    const stage: PlanStage = {
      pipeline: pipeline.name,
      unit: pipeline.calendar.unit,
      zone: pipeline.calendar.zone,
      concurrency: Math.min(concurrency, pipeline.concurrency),
      params: params.given,
      run: [],
      skipped: [],
      overwrites: 0,
      otherParams: [],
    };
    const completeUntil = pipeline.calendar.completeUntil(this.settings.now);

    for (const period of periods) {
      const { key, start, end } = period;
      const loads = ledger.loads(pipeline, key);
      if (loads.some((load) => load.params !== null && load.params !== params.canonical))
        stage.otherParams.push(key);
      const why = end > completeUntil ? 'not complete yet' : this.#whySkipped(pipeline, period, reloads);
      if (why) {
        stage.skipped.push({ key, why });
        continue;
      }
      const replaces = latestToken(loads);
      stage.run.push({ key, start: isoOfBound(start), end: isoOfBound(end), replaces });
      if (replaces !== null) stage.overwrites++;
    }

    if (reverse) stage.run.reverse();
    this.#stages.set(pipeline.name, stage);
    return stage;
  }

  /** The stages that load what a wish depends on, furthest first. `ordered` is in dependency order. */
  upstream(wish: Wish, ordered: readonly Pipeline[], rerun: boolean): PlanStage[] {
    const wishes = [wish];
    for (const pipeline of ordered.toReversed()) {
      const periods = wishes
        .filter((dependent) => dependent.pipeline.after.some(({ name }) => name === pipeline.name))
        .flatMap((dependent) => dependent.periods.filter((period) => this.#isWanted(dependent, period)))
        .flatMap(({ start, end }) => pipeline.calendar.between(start, end));
      const reloads = (period: Period): boolean => rerun || this.#isOutdated(pipeline, period);
      if (periods.length > 0) wishes.unshift({ pipeline, periods: uniquePeriods(periods), reloads });
    }
    return wishes.slice(0, -1).map((upstream) => this.stage(upstream));
  }

  /** The stages that load what is built on a wish, nearest first. Call it after the wish's own stage. */
  downstream(wish: Wish, ordered: readonly Pipeline[]): PlanStage[] {
    const selected = new Map([[wish.pipeline.name, wish.periods]]);
    return ordered.flatMap((pipeline) => {
      const periods = uniquePeriods(
        pipeline.after
          .flatMap(({ name }) => selected.get(name) ?? [])
          .flatMap(({ start, end }) => pipeline.calendar.between(start, end)),
      );
      if (periods.length === 0) return [];
      selected.set(pipeline.name, periods);
      return [this.stage({ pipeline, periods, reloads: (period) => this.#isOutdated(pipeline, period) })];
    });
  }

  #isWanted({ pipeline, reloads }: Pick<Wish, 'pipeline' | 'reloads'>, period: Period): boolean {
    return reloads(period) || !this.settings.ledger.isLoaded(pipeline, period.key);
  }

  #isPlanned({ pipeline, period }: UpstreamPartition): boolean {
    const stage = this.#stages.get(pipeline.name);
    if (!stage) return false;
    const keys = this.#plannedKeys.get(stage) ?? new Set(stage.run.map(({ key }) => key));
    this.#plannedKeys.set(stage, keys);
    return keys.has(period.key);
  }

  /** Whether it is stale, or may be once the earlier stages have run. */
  #isOutdated(pipeline: Pipeline, period: Period): boolean {
    return (
      this.settings.ledger.whyStale(pipeline, period) !== undefined ||
      upstreamOf(pipeline, period).some((upstream) => this.#isPlanned(upstream))
    );
  }

  #whySkipped(pipeline: Pipeline, period: Period, reloads: Wish['reloads']): string | undefined {
    const { ledger } = this.settings;
    if (!this.#isWanted({ pipeline, reloads }, period)) {
      return ledger.whyStale(pipeline, period) ? 'done, but stale (--stale selects it)' : 'done';
    }
    const missing = ledger.missingUpstream(pipeline, period).filter((upstream) => !this.#isPlanned(upstream));
    return missing.length > 0 ? `upstream is missing: ${describeUpstream(missing)}` : undefined;
  }
}
