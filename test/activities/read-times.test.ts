// A load knows when it read: nothing that came later is satisfied by it.
import { daily, PermanentError, pipeline } from 'tidemark';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { amounts, amountsTable, days } from '../support/pipelines.js';
import { daysAgo, gate, startProject } from '../support/project.js';
import { RARE, tick } from '../support/ticks.js';

const DAY = '2025-01-01';

/** A pipeline whose first run reads `source.value`, and then waits to be let go. */
function slowReader() {
  const [hasRead, mayWrite] = [gate(), gate()];
  const source = { value: 1, reads: 0 };
  const loader = amounts(async () => {
    const { value } = source;
    if (++source.reads === 1) hasRead.open();
    await mayWrite.opened;
    return value;
  });
  return { loader, source, hasRead, mayWrite };
}

const copyOf = (upstream, options = {}, beforeWrite = async () => {}) =>
  amounts(
    async ({ query, partition }) => {
      const [row] = await query(`select amount from ${upstream.name} where day = $1`, [partition.key]);
      await beforeWrite();
      return row.amount;
    },
    { name: 'copy', after: [upstream], ...options },
  );

test.for([
  { request: 'a trigger', reads: 2, amount: 2 },
  { request: 'a rerun', reads: 2, amount: 2 },
  { request: 'a backfill of what is missing', reads: 1, amount: 1 },
])('$request that comes after a run has read makes $reads reads', async ({ request, reads, amount }) => {
  const { loader, source, hasRead, mayWrite } = slowReader();
  const project = await startProject([loader]);
  await project.tidemark.trigger(loader, { keys: [DAY] });
  await hasRead.opened;
  source.value = 2;
  if (request === 'a trigger') await project.tidemark.trigger(loader, { keys: [DAY] });
  else await project.backfill(loader, { keys: [DAY], rerun: request === 'a rerun' });
  mayWrite.open();
  await project.idle();

  expect(source.reads).toBe(reads);
  expect(await project.query('select amount from amounts')).toEqual([{ amount }]);
});

test('an invalidation that comes after a run has read stands, until a later read', async () => {
  const { loader, hasRead, mayWrite } = slowReader();
  const project = await startProject([loader]);
  await project.tidemark.trigger(loader, { keys: [DAY] });
  await hasRead.opened;
  expect(await project.tidemark.invalidate(loader, { keys: [DAY] })).toMatchObject({ keys: [DAY] });
  mayWrite.open();
  await project.idle();
  expect(await project.states(loader, days(1))).toEqual({ [DAY]: 'stale' });

  await project.load(loader, DAY);
  expect(await project.states(loader, days(1))).toEqual({ [DAY]: 'done' });
});

test('a partition is stale if its upstream changed while it read, even if that has changed back', async () => {
  let value = 1;
  const [hasBegun, mayRead, hasRead, mayWrite] = [gate(), gate(), gate(), gate()];
  const source = amounts(() => value);
  const copy = amounts(
    async ({ query }) => {
      hasBegun.open();
      await mayRead.opened;
      const [{ amount }] = await query('select amount from amounts');
      hasRead.open();
      return mayWrite.opened.then(() => amount);
    },
    { name: 'copy', after: [source] },
  );
  const project = await startProject([source, copy]);
  const restate = (to: number) => ((value = to), project.load(source, DAY));
  await restate(1);
  await project.tidemark.trigger(copy, { keys: [DAY] });
  await hasBegun.opened;
  await restate(2);
  mayRead.open();
  await hasRead.opened;
  await restate(1);
  mayWrite.open();
  await project.idle();

  expect(await project.query('select amount from copy')).toEqual([{ amount: 2 }]);
  expect(await project.states(copy, days(1))).toEqual({ [DAY]: 'stale' });
});

test("a tick's run waits for its upstream's reload, and check reports one that failed", async () => {
  let [value, hold] = [100, gate()];
  const options = { schedule: RARE, lookback: 1 };
  const source = amounts(
    () => hold.opened.then(() => value || Promise.reject(new PermanentError('broken'))),
    options,
  );
  const copy = copyOf(source, options);
  const project = await startProject([source, copy]);
  hold.open();
  await (await project.backfill(copy, { from: daysAgo(2), upstream: true })).result();

  [value, hold] = [120, gate()];
  await tick(project, 'amounts');
  await tick(project, 'copy');
  await expect
    .poll(() => project.tidemark.backfills({ pipeline: 'copy', active: true }))
    .toMatchObject({
      backfills: [{ waiting: { why: `waiting for amounts ${daysAgo(1)}` } }],
    });
  hold.open();
  await project.idle();
  expect(await project.query('select amount from copy')).toEqual([{ amount: 120 }, { amount: 120 }]);
  expect(await project.tidemark.check()).toMatchObject({ ok: true });

  value = 0;
  await tick(project, 'amounts');
  await project.idle();
  expect((await project.tidemark.check()).problems).toMatchObject(
    [2, 1].map((back) => ({ pipeline: 'amounts', key: daysAgo(back), kind: 'failed' })),
  );
});

test("a run waits for an upstream's tick that is due, though no worker has handled it yet", async () => {
  let value = 100;
  const source = amounts(() => value, { schedule: '@daily', lookback: 1 });
  const copy = copyOf(source);
  const project = await startProject([source, copy]);
  await project.load(source, daysAgo(1));
  const midnight = new Date(daysAgo(0));
  await project.query(`update _tidemark.schedules set ticked_until = $1::timestamptz - interval '1h'`, [
    midnight,
  ]);

  value = 120;
  const backfill = await project.tidemark.trigger(copy);
  await expect.poll(() => backfill.show()).toMatchObject({ state: 'waiting' });
  const start = new Date(midnight.getTime() - 1000);
  await project.temporal.schedule
    .getHandle(`amounts@${project.id}`)
    .backfill({ start, end: new Date(), overlap: 'BUFFER_ALL' });
  await backfill.result();
  expect(await project.query('select amount from copy')).toEqual([{ amount: 120 }]);
});

test("check reports a reload that a tick was to make and didn't", async () => {
  const hold = gate();
  let isHeld = false;
  const loader = amounts(async () => (isHeld && (await hold.opened), 1), { schedule: RARE, lookback: 1 });
  const project = await startProject([loader]);
  await project.load(loader, daysAgo(2), daysAgo(1));
  isHeld = true;
  await tick(project, 'amounts');
  const [{ id }] = (await project.tidemark.backfills({ active: true })).backfills;
  await expect.poll(() => project.tidemark.backfill(id).show()).toMatchObject({ running: 1 });
  await project.tidemark.backfill(id).cancel();
  hold.open();
  await project.idle();

  expect(await project.tidemark.check()).toMatchObject({
    problems: [{ key: daysAgo(2), kind: 'stale' }],
    fixes: [expect.stringContaining('--rerun')],
  });
});

test('retry keeps the order of stages, even after a failed reload', async () => {
  const order: string[] = [];
  let value = 1;
  const source = amounts(() => (order.push('source'), value || Promise.reject(new PermanentError('broken'))));
  const copy = copyOf(source, {}, async () => void order.push('copy'));
  const project = await startProject([source, copy]);
  await (await project.backfill(source, { ...days(2), downstream: true })).result();

  value = 0;
  const backfill = await project.backfill(source, { ...days(2), rerun: true, downstream: true });
  expect((await backfill.result()).failed).toHaveLength(4);
  [value, order.length] = [2, 0];
  await backfill.retry({ actor: 'second person' });

  expect(await backfill.result()).toMatchObject({ state: 'done', done: 4 });
  expect(order).toEqual(['source', 'source', 'copy', 'copy']);
  expect(await project.query('select amount from copy')).toEqual([{ amount: 2 }, { amount: 2 }]);
  expect((await project.tidemark.history(copy)).runs[0]).toMatchObject({ actor: 'second person' });
});

test('retry leaves what has been loaded since, and names it', async () => {
  const loader = pipeline('priced', {
    partitions: daily({ since: DAY }),
    params: z.object({ amount: z.number().default(1) }),
  }).replace(amountsTable(), ({ params }) => [params]);
  const project = await startProject([loader], { workers: 0 });
  const old = await project.backfill(loader, days(3));
  await old.cancel();
  await project.startWorker();
  await (await project.backfill(loader, { ...days(2), params: { amount: 2 } })).result();

  await old.retry();
  expect(await old.result()).toMatchObject({
    state: 'done',
    skipped: [{ count: 2, why: expect.stringContaining('2025-01-01, 2025-01-02') }],
  });
  expect(await project.query('select amount from amounts order by day')).toEqual(
    [2, 2, 1].map((amount) => ({ amount })),
  );
});
