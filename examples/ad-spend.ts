// A report API that takes a range of days. A year costs 12 requests, where a day to a run would cost 365.
import { daily, pipeline, quota, table } from 'tidemark';
import { spendReport } from './reports.js';

const spend = table('ad_spend', {
  partitionColumn: 'day',
  columns: { campaign: 'text', clicks: 'integer', cents: 'bigint' },
  key: ['campaign'],
});

const reportsApi = quota('reports_api', { limit: 100, per: '24h' });

// Each row names its day, which decides its partition. The API includes its last day, hence `span.last`.
export const adSpend = pipeline('ad_spend', { partitions: daily({ since: '2025-01-01' }), batch: 31 })
  .step('report', ({ span, fetch }) => spendReport(fetch, 'house', span.first.key, span.last.key), {
    quota: reportsApi,
  })
  .replace(spend, ({ results }) => results.report);
