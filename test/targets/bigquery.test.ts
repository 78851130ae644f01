import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { bigQueryTable, csv, sql } from 'tidemark';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { clientFor, JSON_NULL, startBigQuery } from '../support/bigquery.js';
import { openWriter, type Writer } from '../support/writer.js';

let db: Writer;
let google: Awaited<ReturnType<typeof startBigQuery>>;
beforeAll(async () => void (db = await openWriter()));
afterAll(() => db.close());
beforeEach(async () => void (google = await startBigQuery()));
afterEach(() => google.close());

const sales = (columns: Record<string, string> = { net: 'bigint' }, name = 'data.sales') =>
  bigQueryTable(name, { partitionColumn: 'day', columns, client: clientFor(google.url) });
const nets = () => google.tables.get('sales')!.rows.map(({ net }) => net);
const again = { engine: { id: 'one write' } };

test('creates a partitioned table, and gives each type in the form that BigQuery reads', async () => {
  const row = {
    id: ['bigint', 2n ** 60n, 'INTEGER', '1152921504606846976'],
    price: ['numeric(10,2)', 1.5, 'NUMERIC', '1.50'],
    note: ['text', '', 'STRING', ''],
    lines: ['text', 'a"\r\nb', 'STRING', 'a"\r\nb'],
    absent: ['text?', null, 'STRING', null],
    paid: ['boolean', true, 'BOOLEAN', true],
    at: ['timestamptz', '2025-01-02T07:00+0200', 'TIMESTAMP', '2025-01-02 05:00:00+00'],
    wall: ['timestamp', new Date(1), 'DATETIME', '1970-01-01 00:00:00.001'],
    extra: ['jsonb', { a: [1] }, 'JSON', { a: [1] }],
    bytes: ['bytea', Buffer.from('hi'), 'BYTES', 'aGk='],
  };
  const part = (index: number) =>
    Object.fromEntries(Object.entries(row).map(([name, parts]) => [name, parts[index]]));
  await db.write(sales(part(0) as never), [part(1)], { unit: 'month', key: '2025-01' });
  const { schema, timePartitioning, rows } = google.tables.get('sales')!;
  expect(timePartitioning).toEqual({ type: 'MONTH', field: 'day' });
  expect(Object.fromEntries(schema.fields.map(({ name, type }) => [name, type]))).toEqual({
    day: 'DATE',
    ...part(2),
  });
  expect(rows).toEqual([{ day: '2025-01-01', ...part(3) }]);
});

test.each([
  ['hour', '2024-11-03T01', '2024-11-03T01-0500'],
  ['day', '2025-01-01', '2025-01-02'],
  ['week', '2025-W01', '2025-W02'],
] as const)('replaces one %s with one job', async (unit, key, otherKey) => {
  const calendar = { unit, zone: 'America/New_York' };
  const first = await db.write(sales(), [{ net: 1 }, { net: 2 }], { ...calendar, key });
  await db.write(sales(), [{ net: 3 }], { ...calendar, key: otherKey });
  expect(await db.write(sales(), [{ net: 2 }, { net: 1 }], { ...calendar, key })).toEqual(first);
  expect(nets()).toEqual(['3', '2', '1']);
  expect(google.jobs.size).toBe(3);
});

test('a retry finds its own job, and neither submits nor pays for another', async () => {
  const spend = vi.fn(async () => {});
  const engine = { ...again.engine, spend };
  google.faults.push('lose the answer');
  await expect(db.write(sales(), [{ net: 1 }], { engine })).rejects.toThrow(/socket hang up/);
  expect(await db.write(sales(), [{ net: 1 }, { net: 2 }], { engine })).toMatchObject({ rows: 1 });
  expect([google.jobs.size, spend.mock.calls.length]).toEqual([1, 1]);
});

test('waits for a running job', async () => {
  google.faults.push('keep running');
  const assertCurrent = async () => [...google.jobs.values()][0]?.finish();
  expect(await db.write(sales(), [{ net: 1 }], { engine: { assertCurrent } })).toMatchObject({ rows: 1 });
});

test('a superseded attempt submits nothing', async () => {
  const assertCurrent = () => Promise.reject(new Error('Superseded'));
  await expect(db.write(sales(), [{ net: 1 }], { engine: { assertCurrent } })).rejects.toThrow('Superseded');
  expect(google.jobs.size).toBe(0);
});

test.each([
  [{ refuse: 'rateLimitExceeded' }, 'RateLimited'],
  [{ refuse: 'accessDenied' }, 'PermanentError'],
  [{ fail: 'quotaExceeded' }, 'RateLimited'],
  [{ fail: 'backendError' }, 'Error'],
  [{ fail: 'invalid' }, 'PermanentError'],
])('%j is a %s, and the next attempt can succeed', async (fault, name) => {
  google.faults.push(fault);
  await expect(db.write(sales(), [{ net: 1 }], again)).rejects.toMatchObject({ name });
  await db.write(sales(), [{ net: 1 }], again);
  expect(nets()).toEqual(['1']);
});

test('checks rows before any job, and empties a partition only when allowed', async () => {
  const previous = await db.write(sales(), [{ net: 1 }]);
  const checks = { custom: { positive: 'select * from new_rows where net < 0' } };
  expect(await db.refusal(sales(), [{ net: -1 }], { checks })).toMatch(/'positive' failed.*"net":"-1"/);
  expect(await db.refusal(sales(), [], { engine: { previous } })).toMatch(/allowEmpty/);
  expect(await db.refusal(sales(), sql('select 1 as net'))).toMatch(/runs inside PostgreSQL/);
  expect(google.jobs.size).toBe(1);
  await db.write(sales(), [], { allowEmpty: true, engine: { previous } });
  expect(nets()).toEqual([]);
});

test('adds nullable columns, and refuses what it cannot load faithfully', async () => {
  await db.prepare(sales({ net: 'numeric(10,2)' }));
  const wider = sales({ net: 'numeric(10,2)', note: 'text?' });
  expect(await db.prepare(wider)).toEqual(['Add column note (STRING) to bigquery:data.sales']);
  expect(await db.prepare(wider)).toEqual([]);
  await expect(db.prepare(wider, 'month')).rejects.toThrow(/Expected partitions by MONTH on day, got by DAY/);
  await expect(db.prepare(sales({ net: 'numeric(10,3)' }))).rejects.toThrow(/can't hold the declared type/);
  await expect(db.prepare(sales(undefined, 'acme.absent.sales'))).rejects.toThrow(/dataset doesn't exist/);
  await expect(db.write(wider, [], { scope: { note: 'A' } })).rejects.toThrow(/can't take a scope/);
  expect(() => sales({ net: 'numeric' })).toThrow(/BigQuery can't take 'numeric'/);
});

async function warningsOf(unit: 'day' | 'hour', dryRun = false) {
  const warn = vi.fn();
  await sales().prepare({ unit, scope: {}, dryRun, query: db.query, warn });
  return warn.mock.calls.flat();
}

test('refuses a partition that would expire on arrival, and deploy warns of the expiry', async () => {
  google.dataset.defaultPartitionExpirationMs = String(60 * 86_400_000);
  const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10);
  for (const table of ['created', 'existing'])
    expect(await warningsOf('day'), table).toEqual([expect.stringContaining('expire after 60d')]);

  for (const key of ['2023-01-01', daysAgo(60)]) {
    const refusal = await db.refusal(sales(), [{ net: 1 }], { key, zone: 'America/Los_Angeles' });
    expect(refusal).toContain(`the rows of ${key} would vanish on arrival`);
  }
  expect(google.jobs.size).toBe(0);
  await db.write(sales(), [{ net: 2 }], { key: daysAgo(58) });
  expect(nets()).toEqual(['2']);
});

test('deploy warns of a table that will itself expire', async () => {
  expect(await warningsOf('day')).toEqual([]);
  Object.assign(google.tables.get('sales')!, { expirationTime: String(Date.UTC(2099, 0)) });
  expect(await warningsOf('day')).toEqual([expect.stringContaining('will delete it at 2099-01-01')]);
});

test("a null in a JSON column is SQL's, and JSON's own nulls stay", async () => {
  const target = sales({ doc: 'jsonb?', list: 'json?' });
  const docs = () => google.tables.get('sales')!.rows.map((row) => [row.doc, row.list]);
  await db.write(target, [{ doc: null }, { doc: { inner: null }, list: [null, 'x\ny'] }]);
  expect(docs()).toEqual([
    [null, null],
    [{ inner: null }, [null, 'x\ny']],
  ]);

  const path = join(db.scratch, 'docs.csv');
  await writeFile(path, 'doc,list\nnull,"[1,\r\n2]"\n');
  await db.write(target, csv(path));
  expect(docs()).toEqual([[JSON_NULL, [1, 2]]]);
});

test('deploy warns that hours reach the cap on partitions, and a load past it fails for good', async () => {
  for (const dryRun of [true, false, false])
    expect(await warningsOf('hour', dryRun)).toEqual([expect.stringMatching(/10,000 partitions.* 416 days/)]);

  const table = google.tables.get('sales')!;
  table.rows = Array.from({ length: 10_000 }, (_, hour) => ({
    day: new Date(hour * 3_600_000).toISOString(),
  }));
  const refusal = await db.refusal(sales(), [{ net: 1 }], { unit: 'hour', key: '2025-01-01T00' });
  expect(refusal).toContain('exceeding limit 10000');

  table.timePartitioning!.expirationMs = String(400 * 86_400_000);
  expect(await warningsOf('hour')).toEqual([expect.stringContaining('expire after 400d')]);
});

test("the default quota is Google's for a table partitioned on a column", () => {
  expect(sales().quotas).toMatchObject([
    { limit: 30_000, per: 86_400_000 },
    { limit: 50, per: 10_000 },
  ]);
});
