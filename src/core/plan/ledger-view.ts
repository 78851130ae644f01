import { createHash } from 'node:crypto';
import type { Period } from '../time/calendar.js';
import { ledgerTargets, type Pipeline } from '../define/pipeline.js';
import type { PartitionStatus } from '../api/reports.js';

/** For each upstream pipeline, a digest of the rows that a partition is built on. */
export type Inputs = Record<string, string>;

/** A ledger entry: what one target holds for one partition. */
export interface Load {
  target: string;
  token: number;
  rows: number | null;
  fingerprint: string | null;
  version: number;
  /** Canonical JSON. Null for adopted rows. */
  params: string | null;
  inputs: Inputs | null;
  backfill: string | null;
  invalidated: string | null;
}

export interface PartitionRecord {
  loads: Load[];
  /** One that is paused, or set to start later, doesn't count as `live`. */
  unfinished: { state: 'pending' | 'running' | 'waiting'; why: string | null; live: boolean }[];
  /** Set when its latest run failed. */
  error?: string;
}

export interface UpstreamPartition {
  pipeline: Pipeline;
  period: Period;
}

const NO_RECORD: PartitionRecord = { loads: [], unfinished: [] };

/** The entries for the targets that the pipeline has today. */
export function currentLoads(pipeline: Pipeline, loads: Load[]): Load[] {
  if (loads.length === 0) return loads;
  const targets = ledgerTargets(pipeline);
  return loads.filter(({ target }) => targets.includes(target));
}

export function latestToken(loads: Load[]): number | null {
  return loads.length > 0 ? Math.max(...loads.map(({ token }) => token)) : null;
}

export function upstreamOf({ after }: Pipeline, { start, end }: Period): UpstreamPartition[] {
  return after.flatMap((pipeline) =>
    pipeline.calendar.between(start, end).map((period) => ({ pipeline, period })),
  );
}

/** Why loaded rows no longer stand, given what the partition would be built on today. */
export function whyStale(pipeline: Pipeline, loads: Load[], inputs: Inputs): string | undefined {
  for (const load of loads) {
    if (load.invalidated !== null) return load.invalidated;
    if (load.version < pipeline.version) return `loaded by version ${load.version}, now ${pipeline.version}`;
    for (const upstream in load.inputs) {
      if (upstream in inputs && load.inputs[upstream] !== inputs[upstream]) return `${upstream} has changed`;
    }
  }
  return loads.length < pipeline.outputs.length ? 'a table has been added' : undefined;
}

/** The ledger and the unfinished runs at one moment. States are derived from it, never stored. */
export class LedgerView {
  constructor(private readonly records: ReadonlyMap<string, ReadonlyMap<string, PartitionRecord>>) {}

  record({ name }: Pipeline, key: string): PartitionRecord {
    return this.records.get(name)?.get(key) ?? NO_RECORD;
  }

  loads(pipeline: Pipeline, key: string): Load[] {
    return currentLoads(pipeline, this.record(pipeline, key).loads);
  }

  isLoaded(pipeline: Pipeline, key: string): boolean {
    return this.loads(pipeline, key).length > 0;
  }

  loadedKeys(pipeline: Pipeline): string[] {
    return [...(this.records.get(pipeline.name)?.keys() ?? [])].filter((key) => this.isLoaded(pipeline, key));
  }

  missingUpstream(pipeline: Pipeline, period: Period): UpstreamPartition[] {
    return upstreamOf(pipeline, period).filter(
      (upstream) => !this.isLoaded(upstream.pipeline, upstream.period.key),
    );
  }

  inputs({ after }: Pipeline, { start, end }: Period): Inputs {
    const inputs: Inputs = {};
    for (const upstream of after) {
      const fingerprints = upstream.calendar
        .between(start, end)
        .flatMap(({ key }) => this.loads(upstream, key).map(({ fingerprint }) => `${key} ${fingerprint}`));
      inputs[upstream.name] = createHash('sha256')
        .update(fingerprints.sort().join('\n'))
        .digest('hex')
        .slice(0, 24);
    }
    return inputs;
  }

  whyStale(pipeline: Pipeline, period: Period): string | undefined {
    const loads = this.loads(pipeline, period.key);
    return loads.length > 0 ? whyStale(pipeline, loads, this.inputs(pipeline, period)) : undefined;
  }

  status(pipeline: Pipeline, period: Period): PartitionStatus {
    const { unfinished, error } = this.record(pipeline, period.key);
    const loads = this.loads(pipeline, period.key);
    const status: PartitionStatus = { key: period.key, state: 'missing', rows: null };
    for (const { rows } of loads) if (rows !== null) status.rows = (status.rows ?? 0) + rows;
    if (error !== undefined) status.error = error;

    const waiting = unfinished.find(({ state }) => state === 'waiting');
    if (unfinished.some(({ state }) => state === 'running')) return { ...status, state: 'running' };
    if (loads.length > 0) {
      const why = whyStale(pipeline, loads, this.inputs(pipeline, period));
      return why ? { ...status, state: 'stale', why } : { ...status, state: 'done' };
    }
    if (unfinished.length > 0) return { ...status, state: 'waiting', why: waiting?.why ?? 'queued' };
    return error === undefined ? status : { ...status, state: 'failed' };
  }
}
