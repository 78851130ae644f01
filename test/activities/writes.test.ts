import { daily, pipeline, startWorker, table } from 'tidemark';
import { expect, test } from 'vitest';
import { gate, startProject } from '../support/project.js';
import { startProxy } from '../support/proxy.js';
import { amounts, amountsTable, days } from '../support/pipelines.js';

const partitions = daily({ since: '2025-01-01' });

test('a write whose commit is never acknowledged leaves one copy, and the source is not asked again', async () => {
  let pulls = 0;
  const loader = amounts(() => ++pulls);
  const project = await startProject([loader], { workers: 0 });
  const proxy = await startProxy(project.db.url);
  const cut = proxy.cut('record_load', 'COMMIT');
  const env = { ...project.env, DATABASE_URL: proxy.url };
  project.workers.push(await startWorker({ config: project.tidemark.config, env, logTo: { write() {} } }));

  expect(await project.load(loader, '2025-01-01')).toMatchObject({ state: 'done' });
  await cut;
  expect(pulls).toBe(1);
  expect(await project.query('select * from amounts')).toEqual([{ day: '2025-01-01', amount: 1 }]);
});

test('an attempt that has timed out cannot write when it wakes', async () => {
  const [stalled, woken] = [gate(), gate()];
  let attempts = 0;
  const loader = pipeline('stalls', { partitions, retry: { retries: 1, delay: '1ms' } }).replace(
    amountsTable(),
    async () =>
      ++attempts > 1 ? [{ amount: 120 }] : stalled.opened.then(() => (woken.open(), [{ amount: 100 }])),
    { timeout: '2s' },
  );
  const project = await startProject([loader]);
  await project.load(loader, '2025-01-01');
  stalled.open();
  await woken.opened;
  await project.workers[0].stop();
  expect(await project.query('select amount from amounts')).toEqual([{ amount: 120 }]);
});

test('several tables change together or not at all, and only within their scope', async () => {
  const columns = { account: 'text', amount: 'integer' } as const;
  const [orders, lines] = ['orders', 'lines'].map((name) => table(name, { partitionColumn: 'day', columns }));
  let [order, line] = [1, 1];
  const [a, b] = ['A', 'B'].map((account) =>
    pipeline(`account_${account}`, { partitions }).replace(
      { orders, lines },
      () => ({ orders: [{ amount: order }], lines: [{ amount: line }] }),
      { scope: { account } },
    ),
  );
  const project = await startProject([a, b]);
  const read = async () =>
    (await project.query('table orders union all table lines order by account')).map(
      (row) => `${row.account}${row.amount}`,
    );
  for (const loader of [a, b]) await project.load(loader, '2025-01-01');

  [order, line] = [2, 2.5];
  expect(await project.load(a, '2025-01-01')).toMatchObject({ state: 'failed' });
  expect(await read()).toEqual(['A1', 'A1', 'B1', 'B1']);
  expect((await project.tidemark.status(a, days(1))).partitions).toMatchObject([
    { state: 'done', rows: 2, error: expect.stringContaining('amount') },
  ]);
  line = 2;
  await project.load(a, '2025-01-01');
  expect(await read()).toEqual(['A2', 'A2', 'B1', 'B1']);
});

test('a run whose code is replaced midway starts again, and the ledger has the version that wrote', async () => {
  const calls: string[] = [];
  const release = (version: number) =>
    pipeline('upgraded', { partitions, version, retry: { retries: 1, delay: '3s' } })
      .step('pull', () => (calls.push(`pull ${version}`), version))
      .replace(amountsTable(), ({ results }) =>
        version === 1 ? Promise.reject(new Error('not yet')) : [{ amount: results.pull }],
      );
  const project = await startProject([release(1)]);
  const backfill = await project.backfill('upgraded', days(1));
  await expect.poll(() => backfill.show()).toMatchObject({ state: 'waiting' });
  await project.workers[0].stop();
  await (await project.connect([release(2)])).deploy();
  await project.startWorker([release(2)]);

  expect(await backfill.result()).toMatchObject({ state: 'done' });
  expect(calls).toEqual(['pull 1', 'pull 2']);
  expect(await project.query('select amount, version from amounts, _tidemark.ledger')).toEqual([
    { amount: 2, version: 2 },
  ]);
  expect(await (await project.connect([release(3)])).status('upgraded', days(1))).toMatchObject({
    counts: { stale: 1 },
  });
});

test('a damaged table is verified, adopted where it is sound, and repaired', async () => {
  const pulled: string[] = [];
  const legacy = table('legacy', {
    partitionColumn: 'day',
    columns: { currency: 'text', amount: 'integer' },
    key: ['currency'],
  });
  const loader = pipeline('legacy', { partitions }).replace(
    legacy,
    ({ partition }) => (pulled.push(partition.key), [{ currency: 'usd', amount: 9 }]),
  );
  const project = await startProject([], { workers: 0 });
  await project.query(`create table legacy as select day::date, 'usd'::text as currency, 1 as amount
    from unnest(array['2025-01-01', '2025-01-02', '2025-01-02', '2025-01-04']) day`);
  const tidemark = await project.connect([loader]);
  await tidemark.deploy();
  await project.startWorker([loader]);
  const findings = async () =>
    (await tidemark.verify(loader)).findings.map(({ key, kind }) => `${key.slice(8)} ${kind}`);

  expect(await findings()).toEqual(['01 unrecorded', '02 duplicates', '03 gap', '04 unrecorded']);
  await tidemark.adopt(loader, { ...days(4), dryRun: true });
  expect(await tidemark.adopt(loader, days(4))).toMatchObject({
    keys: ['2025-01-01', '2025-01-04'],
    skipped: [{ key: '2025-01-02' }, { key: '2025-01-03' }],
  });
  const repair = await (
    await tidemark.start(await tidemark.plan(loader, { ...days(4), missing: true }))
  ).result();
  expect(pulled).toEqual(['2025-01-02', '2025-01-03']);
  expect(await findings()).toEqual([]);

  await project.query(`update legacy set amount = 2 where day = '2025-01-04'`);
  expect(await findings()).toEqual(['04 changed']);
  await tidemark.invalidate(loader, { writtenBy: repair.id, reason: 'wrong rates' });
  expect((await tidemark.plan(loader, { stale: true })).run.map(({ key }) => key)).toEqual(pulled);
  expect((await tidemark.history(loader, { key: '2025-01-03' })).events[0]).toMatchObject({
    action: 'invalidate',
    reason: 'wrong rates',
  });
  await expect(tidemark.invalidate(loader, { writtenBy: 'nobody' })).rejects.toThrow(/no backfill 'nobody'/);

  expect(await tidemark.prune({ olderThan: '0s' })).toMatchObject({ backfills: 1, runs: 2 });
  expect((await tidemark.status(loader, days(4))).counts).toMatchObject({ done: 2, stale: 2 });
});

test("a table may have the name of one of the engine's own", async () => {
  const loader = amounts(() => 1, { name: 'events' });
  const project = await startProject([loader]);
  expect(await project.load(loader, '2025-01-01')).toMatchObject({ state: 'done' });
  expect(await project.query('table public.events')).toEqual([{ day: '2025-01-01', amount: 1 }]);
});
