// The project that the fixtures were recorded from. Old dumps are read with it, so it may only grow.
import { fileURLToPath } from 'node:url';
import { connect, daily, defineConfig, PermanentError, pipeline, quota, table } from 'tidemark';
import type { TestDatabase } from '../support/database.js';

export const HISTORIES = fileURLToPath(new URL('../fixtures/histories', import.meta.url));
export const SCHEMAS = fileURLToPath(new URL('../fixtures/schemas', import.meta.url));

export const dumpName = (version: number) => String(version).padStart(4, '0');

/** Each day is two pages, worth 1 and 2. `trouble` has what a day's write throws. */
export function sales(trouble: Record<string, Error> = {}) {
  return pipeline('sales', {
    partitions: daily({ since: '2025-01-01' }),
    schedule: { cron: '0 7 1 * *', catchupWindow: '36500d' },
    retry: { delay: '1h' },
  })
    .step(
      'pull',
      async ({ fetch }) => {
        const page = async (amount: number) => Number(await (await fetch(`data:,${amount}`)).text());
        return (await page(1)) + (await page(2));
      },
      { quota: quota('api', { limit: 11, reserve: 2, per: '1h' }) },
    )
    .replace(
      table('sales', { partitionColumn: 'day', columns: { amount: 'integer' } }),
      ({ partition, results }) =>
        trouble[partition.key] ? Promise.reject(trouble[partition.key]) : [{ amount: results.pull }],
    );
}

export const TROUBLE = {
  '2025-01-02': new PermanentError('The key was refused'),
  '2025-01-03': new Error('The disk is full'),
};

/** What a user sees of the database, in the parts that depend on neither the clock nor the servers. */
export async function readReports(db: TestDatabase) {
  const env = { ...db.env, TIDEMARK_TEMPORAL_UI: '' };
  const tidemark = await connect({ config: defineConfig({ pipelines: [sales()] }), env });
  try {
    const { partitions } = await tidemark.status('sales', { to: '2025-01-31' });
    return { partitions, history: await tidemark.history('sales'), ...(await tidemark.backfills()) };
  } finally {
    await tidemark.close();
  }
}
