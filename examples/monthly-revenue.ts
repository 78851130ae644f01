import { monthly, pipeline, sql, table } from 'tidemark';
import { dailyRevenue } from './daily-revenue.js';

const months = table('monthly_revenue', {
  partitionColumn: 'month',
  columns: { currency: 'text', gross: 'bigint', net: 'bigint', transactions: 'bigint' },
  key: ['currency'],
});

// A month runs only once all of its days are loaded, and shows as stale when one of them changes.
export const monthlyRevenue = pipeline('monthly_revenue', {
  partitions: monthly({ since: '2025-01' }),
  schedule: '0 8 1 * *',
  after: [dailyRevenue],
}).replace(months, ({ partition }) =>
  sql(
    `select currency, sum(gross) as gross, sum(net) as net, sum(transactions) as transactions
     from revenue_snapshot
     where day >= $1 and day < $2
     group by currency`,
    [partition.start.toISODate(), partition.end.toISODate()],
  ),
);
