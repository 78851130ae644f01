// For workers in processes of their own. The test's source sees and steers everything that they do.
import { daily, defineConfig, pipeline, quota, sql, table } from 'tidemark';
import { amounts, sumPages } from '../support/pipelines.js';

const { SOURCE_URL = '' } = process.env;
const api = quota('api', { limit: 25, per: '3s', reserve: 5 });
const visit = (fetch: typeof globalThis.fetch, path: string) =>
  fetch(`${SOURCE_URL}/${path}`, { headers: { pid: String(process.pid) } });

const metered = (name: string) =>
  amounts((context) => sumPages(context, `${SOURCE_URL}/${name}`), {
    name,
    concurrency: 3,
    step: { quota: api },
  });

const bounded = pipeline('bounded', { partitions: daily({ since: '2025-01-01' }), concurrency: 2 })
  .step('enter', async ({ fetch, partition }) => (await visit(fetch, `enter/${partition.key}`)).status)
  .run('leave', ({ fetch, partition }) => visit(fetch, `leave/${partition.key}`));

// Its check runs inside the write's transaction, so the source can hold a worker there.
const guarded = pipeline('guarded', {
  partitions: daily({ since: '2025-01-01' }),
  retry: { delay: '1h' },
}).replace(
  table('guarded', { partitionColumn: 'day', columns: { amount: 'integer' } }),
  async () => sql('select $1::integer as amount', [await (await visit(fetch, 'read')).json()]),
  { checks: { custom: { held: async () => (await visit(fetch, 'write')).ok } } },
);

export default defineConfig({ pipelines: [metered('orders'), metered('refunds'), bounded, guarded] });
