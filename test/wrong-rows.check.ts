// Compiled by docs.test.ts, which reads the errors.
import { daily, pipeline, table } from 'tidemark';

const totals = table('totals', { partitionColumn: 'day', columns: { account: 'text', cents: 'integer' } });
const start = pipeline('wrong', { partitions: daily({ since: '2025-01-01' }) });

start.replace(totals, async ({ partition }) => [{ account: 'A', cents: partition.key }]);
start.replace({ totals }, () => ({ totals: [{ cents: 1 }] }));
