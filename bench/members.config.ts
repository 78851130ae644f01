import { daily, defineConfig, hourly, pipeline, table } from 'tidemark';

const account = Array.from({ length: Number(process.env.BENCH_MEMBERS) }, (_, index) => `account-${index}`);

const accounts = pipeline('accounts', {
  partitions: daily({ since: '2025-01-01' }),
  each: { account },
  batch: 31,
}).replace(
  table('accounts', { partitionColumn: 'day', columns: { account: 'text', amount: 'integer' } }),
  ({ span }) => span.partitions.map(({ key }) => ({ day: key, amount: 1 })),
);

const chain = pipeline('chain', {
  partitions: hourly({ since: '2014-01-01T00' }),
  afterPrevious: true,
}).replace(table('chain', { partitionColumn: 'hour', columns: { amount: 'integer' } }), () => [
  { amount: 1 },
]);

export default defineConfig({ pipelines: [accounts, chain] });
