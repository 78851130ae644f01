import { AggregatorRegistry, type Registry } from 'prom-client';
import { SECOND } from '../core/time/duration.js';
import type { PipelineStatus, QuotaStatus, RunStatistics } from '../core/api/reports.js';
import type { Tidemark } from '../core/api/tidemark.js';
import { readOverview } from './read/overview.js';

interface Sample {
  labels: Record<string, string | number>;
  value: number;
  metricName?: string;
}

const DURATION = 'tidemark_run_duration_seconds';

/** Every figure comes from the ledger, so one scrape covers all workers, and works when none is alive. */
export async function collectMetrics(tidemark: Tidemark): Promise<Registry> {
  const [views, { quotas }, { backfills }, statistics] = await Promise.all([
    readOverview(tidemark),
    tidemark.quotas(),
    tidemark.backfills({ active: true, limit: 10_000 }),
    tidemark.statistics(),
  ]);
  const pipelines = views.map(({ info }) => info);
  const statuses = views.map(({ status }) => status);
  const problems = views.flatMap((view) => view.problems);
  const secondsSince = (instant: string): number => Math.round((Date.now() - Date.parse(instant)) / SECOND);
  const perPipeline = (read: (status: PipelineStatus) => number | null): Sample[] =>
    statuses.flatMap((status) => {
      const value = read(status);
      return value === null ? [] : { labels: { pipeline: status.pipeline }, value };
    });
  const perQuota = (read: (quota: QuotaStatus) => number): Sample[] =>
    quotas.map((quota) => ({ labels: { quota: quota.name }, value: read(quota) }));
  // Zeros are listed too, so that a series doesn't come and go.
  const tally = <Label extends string>(
    items: Record<'pipeline' | Label, string>[],
    label: Label,
    values: string[],
  ): Sample[] =>
    pipelines.flatMap(({ name }) =>
      values.map((value) => ({
        labels: { pipeline: name, [label]: value },
        value: items.filter((item) => item.pipeline === name && item[label] === value).length,
      })),
    );

  const metrics = [
    gauge(
      'partitions',
      'Complete partitions, by state.',
      statuses.flatMap(({ pipeline, counts }) =>
        Object.entries(counts).map(([state, value]) => ({ labels: { pipeline, state }, value })),
      ),
    ),
    gauge(
      'due_partition_age_seconds',
      'How long the due partition has been due without being loaded. Zero once it is loaded.',
      perPipeline(({ due }) => (due && !due.loaded ? secondsSince(due.at) : 0)),
    ),
    gauge(
      'data_age_seconds',
      'Time since the end of the newest loaded partition.',
      perPipeline(({ newestLoaded }) => newestLoaded && secondsSince(newestLoaded.end)),
    ),
    gauge(
      'schedule_paused',
      'One while the schedule is paused.',
      pipelines.flatMap(({ name, schedule }) =>
        schedule ? { labels: { pipeline: name }, value: Number(schedule.paused) } : [],
      ),
    ),
    gauge(
      'backfills',
      'Backfills, triggers and ticks that have not ended, by state.',
      tally(backfills, 'state', ['scheduled', 'running', 'waiting', 'paused']),
    ),
    gauge(
      'problems',
      'Partitions that `tidemark check` would list, by kind.',
      tally(problems, 'kind', ['overdue', 'failed', 'missing']),
    ),
    gauge(
      'quota_used',
      'Requests counted in the present window.',
      perQuota(({ used }) => used),
    ),
    gauge(
      'quota_limit',
      'Requests allowed in a window.',
      perQuota(({ limit }) => limit),
    ),
    gauge(
      'quota_reserve',
      'The part of the limit kept for live runs.',
      perQuota(({ reserve }) => reserve),
    ),
    gauge('workers', 'Workers that are alive.', [{ labels: {}, value: statistics.workers }]),
    {
      name: DURATION,
      help: 'How long the runs in the ledger took.',
      type: 'histogram',
      values: statistics.pipelines.flatMap(histogramSamples),
    },
  ];
  // prom-client's Histogram takes observations one by one. This is its way in for figures already summed.
  return AggregatorRegistry.aggregate([metrics.map((metric) => ({ ...metric, aggregator: 'first' }))]);
}

function gauge(name: string, help: string, values: Sample[]): object {
  return { name: `tidemark_${name}`, help, type: 'gauge', values };
}

function histogramSamples({
  count,
  seconds,
  buckets,
  ...rest
}: RunStatistics['pipelines'][number]): Sample[] {
  const labels = { pipeline: rest.pipeline, state: rest.state };
  return [
    ...[...buckets, { seconds: '+Inf', count }].map((bucket) => ({
      metricName: `${DURATION}_bucket`,
      labels: { ...labels, le: bucket.seconds },
      value: bucket.count,
    })),
    { metricName: `${DURATION}_sum`, labels, value: seconds },
    { metricName: `${DURATION}_count`, labels, value: count },
  ];
}
