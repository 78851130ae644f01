import { daily, defineConfig, InputError, monthly, pipeline, quota, table } from 'tidemark';
import { expect, test } from 'vitest';

const partitions = daily({ since: '2025-01-01' });
const totals = table('totals', { partitionColumn: 'day', columns: { account: 'text' } });
const start = (options = {}, name = 'sales') => pipeline(name, { partitions, ...options });
const writer = (name: string, scope?: object) => start({}, name).replace(totals, () => [], { scope });
const spender = (name: string, limit: number) =>
  start({}, name).run('go', () => {}, { quota: quota('api', { limit, per: '1h' }) });
const configOf = (...pipelines: unknown[]) => defineConfig({ pipelines });

function cycle() {
  const a = start({ after: [start({}, 'b').run('go', () => {})] }, 'a').run('go', () => {});
  return configOf(
    a,
    start({ after: [a] }, 'b').run('go', () => {}),
  );
}

test.for<[string, () => unknown]>([
  [
    "Pipeline 'sales': partitions.since: Expected YYYY-MM, got '2025-01-01'",
    () => start({ partitions: monthly({ since: '2025-01-01' }) }),
  ],
  [
    "Pipeline 'sales': partitions.zone: Expected an IANA time zone",
    () => start({ partitions: daily({ since: '2025-01-01', zone: 'local' }) }),
  ],
  [
    "Pipeline 'sales': Unknown option 'concurency'. Did you mean 'concurrency'?",
    () => start({ concurency: 2 }),
  ],
  ["Pipeline 'sales': concurrency: Too small", () => start({ concurrency: 0 })],
  ["Pipeline 'sales': retry.delay: Expected a duration", () => start({ retry: { delay: '5 minutes' } })],
  ["Pipeline 'sales': schedule.cron: Expected five fields", () => start({ schedule: 'daily' })],
  [
    "Pipeline 'sales': schedule.catchupWindow: Expected at least 10s",
    () => start({ schedule: { cron: '@daily', catchupWindow: '1s' } }),
  ],
  ["Pipeline 'sales': deadline: Expected a local time", () => start({ deadline: '9am' })],
  [
    "Pipeline 'sales': defaultPartitions: '2024-01-01' is before since",
    () => start({ defaultPartitions: ['2024-01-01'] }),
  ],
  [
    "Pipeline 'sales': step 'a': Two steps have this name",
    () =>
      start()
        .step('a', () => 1)
        .step('a', () => 2),
  ],
  ["Pipeline 'sales': replace: scope: totals has no column 'acount'", () => writer('sales', { acount: 'A' })],
  ["Pipeline 'sales' must end with .replace() or .run()", () => configOf(start().step('a', () => 1))],
  ["Pipeline 'a': name: Two pipelines have this name", () => configOf(writer('a'), writer('a'))],
  ["Pipeline 'b': scope: 'a' writes the same rows of totals", () => configOf(writer('a'), writer('b'))],
  [
    "Pipeline 'b': scope: 'a' writes the same rows of totals",
    () => configOf(writer('a'), writer('b', { account: 'B' })),
  ],
  ["Pipeline 'a': quota: 'api' is defined twice", () => configOf(spender('a', 1), spender('b', 2))],
  [
    "Pipeline 'sales': after: 'a' is not among",
    () => configOf(start({ after: [writer('a')] }).run('go', () => {})),
  ],
  ['These form a cycle: a → b → a', cycle],
  [
    "Quota 'api': reserve: Expected less than the limit",
    () => quota('api', { limit: 5, per: '1h', reserve: 5 }),
  ],
])('%s', ([message, define]) => {
  expect(define).toThrow(InputError);
  expect(define).toThrow(message);
});

test('writers with different scopes may share a table', () => {
  expect(configOf(writer('a', { account: 'A' }), writer('b', { account: 'B' })).pipelines).toHaveLength(2);
});
