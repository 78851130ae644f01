import { daily, defineConfig, hourly, monthly, PermanentError, pipeline, quota, table } from 'tidemark';
import { z } from 'zod';

console.log('A config may print things.');

const tableOf = (name: string) => table(name, { partitionColumn: 'day', columns: { amount: 'integer' } });

// The test's source decides what each day holds, when it is answered, and whether it fails.
const revenue = pipeline('revenue', {
  partitions: daily({ since: '2025-01-01' }),
  schedule: '0 7 1 1 *',
  concurrency: 2,
  params: z.object({ scale: z.number().default(1) }),
})
  .step('pull', async ({ partition, fetch }) => {
    const response = await fetch(`${process.env.SOURCE_URL}/${partition.key}`);
    const { amount = 1, error } = (await response.json()) as { amount?: number; error?: string };
    if (error) throw new PermanentError(error);
    return amount;
  })
  .replace(tableOf('revenue'), ({ results, params }) => [{ amount: results.pull * params.scale }]);

const rollup = pipeline('rollup', { partitions: monthly({ since: '2025-01' }), after: [revenue] }).replace(
  tableOf('rollup'),
  () => [{ amount: 1 }],
);

const trips = pipeline('trips', {
  partitions: monthly({ since: '2014-01' }),
  defaultPartitions: ['2023-01', '2023-02'],
}).replace(tableOf('trips'), () => [{ amount: 1 }]);

const metered = pipeline('metered', { partitions: daily({ since: '2025-01-01' }) })
  .step('pull', ({ spend }) => spend(1), { quota: quota('meter', { limit: 2, per: '1h' }) })
  .run('export', () => {});

const careless = pipeline('careless', { partitions: hourly({ since: '2014-01-01T00' }) }).run(
  'forget',
  () => {
    void Promise.reject(new Error(`Nobody awaits this, and it tells ${process.env.SOURCE_API_KEY}`));
  },
);

export default defineConfig({ pipelines: [revenue, rollup, trips, metered, careless] });
