import { dailyRevenue } from '../../examples/daily-revenue.js';
import type { Step } from '../../src/core/define/pipeline.js';
import { defineConfig } from '../../src/index.js';

type Revenue = { rows: { gross: unknown }[] };

/** The last step as a bad release has it: it forgets refunds and fees. */
function withBug(step: Step): Step {
  return {
    ...step,
    async work(context) {
      const { rows } = (await step.work(context)) as Revenue;
      return { rows: rows.map((row) => ({ ...row, net: row.gross })) };
    },
  };
}

const steps = process.env.DEMO_BUG
  ? dailyRevenue.steps.with(-1, withBug(dailyRevenue.steps.at(-1)!))
  : dailyRevenue.steps;

// One day at a time, as shipped, would be too slow to use up the quota while someone watches.
export default defineConfig({ pipelines: [{ ...dailyRevenue, concurrency: 8, steps }] });
