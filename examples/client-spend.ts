// The same job for many accounts. Each has its own budget, and one that is locked out holds up no other.
import { daily, pipeline, quota, table } from 'tidemark';
import { ACCOUNTS, spendReport } from './reports.js';

// Tidemark fills `account`, as it has the name of the dimension in `each`.
const spend = table('client_spend', {
  partitionColumn: 'day',
  columns: { account: 'text', campaign: 'text', clicks: 'integer', cents: 'bigint' },
  key: ['account', 'campaign'],
});

const accountApi = quota('account_reports', { limit: 100, per: '24h', perMember: true });

export const clientSpend = pipeline('client_spend', {
  partitions: daily({ since: '2025-01-01' }),
  each: { account: ACCOUNTS },
  batch: 31,
  concurrency: 4,
})
  .step('report', ({ member, span, fetch }) => spendReport(fetch, member, span.first.key, span.last.key), {
    quota: accountApi,
  })
  .replace(spend, ({ results }) => results.report);
