import type { BackfillSummary } from '../../src/core/api/backfills.js';
import type { Plan } from '../../src/core/api/plans.js';
import { parseDuration } from '../../src/core/time/duration.js';
import { secondsOnRecord, type Figure } from '../figure.js';
import { withStack } from '../stack.js';

const RANGE = ['metered', '--from', '2025-02-01', '--to', '2025-06-30'];

/** A backfill that is bound by its quota, on two workers, as the source's own log sees it. */
export function quotaFigures(): Promise<Figure[]> {
  return withStack(async ({ cli, startWorker, arrivals }) => {
    await startWorker();
    await startWorker();
    // A few loads give the plan a history to go by.
    await cli('backfill', 'metered', '--from', '2025-01-01', '--to', '2025-01-10');
    const { finishesAt, quotas } = JSON.parse(await cli('plan', ...RANGE, '--json')) as Plan;
    const predicted = (Date.parse(finishesAt) - Date.now()) / 1000;
    arrivals.length = 0;
    const actual = secondsOnRecord(
      JSON.parse(await cli('backfill', ...RANGE, '--yes', '--json')) as BackfillSummary,
    );

    const { limit, reserve, per } = quotas[0]!;
    const [allowed, window] = [limit - reserve, parseDuration(per)];
    // With the quota fully used, each request comes exactly one window after the one whose place it takes.
    const gaps = arrivals.slice(allowed).map((at, index) => at - arrivals[index]!);
    const used = (100 * window * gaps.length) / gaps.reduce((sum, gap) => sum + gap);
    const busiest = Math.max(
      ...arrivals.map((start) => arrivals.filter((at) => start <= at && at < start + window).length),
    );
    return [
      {
        work: `${arrivals.length} requests at ${allowed} per ${per}: busiest window`,
        unit: 'requests',
        ours: busiest,
        atMost: allowed,
      },
      { work: 'Share of the quota used', unit: '%', ours: used, atLeast: 90 },
      {
        work: "Error of the plan's finish time",
        unit: '%',
        ours: (100 * Math.abs(predicted - actual)) / actual,
        atMost: 15,
      },
    ];
  });
}
