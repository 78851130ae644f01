import { dailyRevenue } from '../../examples/daily-revenue.js';
import { defineConfig } from '../../src/index.js';

// One day at a time, as shipped, would be too slow to use up the quota while someone watches.
export default defineConfig({ pipelines: [{ ...dailyRevenue, concurrency: 8 }] });
