// `schedule: 'upstream'` and chains, where the order of events is against them.
import { daily, NotReady, PermanentError, pipeline } from 'tidemark';
import { expect, test } from 'vitest';
import { amounts, amountsTable } from '../support/pipelines.js';
import { daysAgo, gate, startProject } from '../support/project.js';
import { RARE, tick } from '../support/ticks.js';

const copyOf = (name: string, upstream, options = {}) =>
  amounts(
    async ({ query, partition }) => {
      const [row] = await query(`select amount from ${upstream.name} where day = $1`, [partition.key]);
      return row.amount || Promise.reject(new PermanentError('zero'));
    },
    { name, after: [upstream], ...options },
  );

test('a chain follows an upstream that loads newest first', async () => {
  const partitions = daily({ since: daysAgo(2) });
  const older = gate();
  const source = amounts(({ partition }) => (partition.key === daysAgo(2) ? older.opened.then(() => 1) : 1), {
    partitions,
    schedule: RARE,
    lookback: 1,
  });
  const project = await startProject([
    source,
    copyOf('chain', source, { partitions, schedule: 'upstream', afterPrevious: true }),
  ]);
  await tick(project, 'amounts');
  await expect
    .poll(() => project.query(`select from _tidemark.news where due_at = 'infinity'`))
    .toHaveLength(1);
  older.open();
  await expect.poll(() => project.states('chain')).toEqual({ [daysAgo(2)]: 'done', [daysAgo(1)]: 'done' });
});

test("an open partition's first load is followed, and check reports a follower's failure", async () => {
  let value = 1;
  const partitions = daily({ since: '2025-01-01', open: true });
  const source = amounts(() => value, { partitions });
  const project = await startProject([source, copyOf('copy', source, { partitions, schedule: 'upstream' })]);
  await project.load(source, daysAgo(0));
  await expect.poll(() => project.states('copy', { from: daysAgo(0) })).toEqual({ [daysAgo(0)]: 'partial' });

  value = 0;
  await project.load(source, daysAgo(0));
  await expect
    .poll(() => project.tidemark.check())
    .toMatchObject({ problems: [{ pipeline: 'copy', key: daysAgo(0), kind: 'failed' }] });
});

test("check reports what a follower's cancelled run has left, until that is loaded or in order again", async () => {
  let [value, isReady] = [1, false];
  const source = amounts(() => value);
  const copy = amounts(() => (isReady ? 1 : Promise.reject(new NotReady('not yet', { retryAfter: '1h' }))), {
    name: 'copy',
    after: [source],
    schedule: 'upstream',
  });
  const project = await startProject([source, copy]);
  const { tidemark } = project;
  async function loadAndCancel() {
    await project.load(source);
    const unfinished = () => tidemark.backfills({ pipeline: copy, active: true });
    await expect.poll(unfinished).toMatchObject({ backfills: [{ state: 'waiting' }] });
    expect(await tidemark.check()).toMatchObject({ ok: true });
    await tidemark.backfill((await unfinished()).backfills[0].id).cancel();
    await project.idle();
    return (await tidemark.check()).problems;
  }

  expect(await loadAndCancel()).toMatchObject([{ pipeline: 'copy', key: daysAgo(1), kind: 'missing' }]);
  isReady = true;
  await project.load(copy);
  [value, isReady] = [2, false];
  expect(await loadAndCancel()).toMatchObject([
    { kind: 'stale', message: expect.stringContaining('cancelled') },
  ]);
  value = 1;
  await project.load(source);
  expect(await tidemark.check()).toMatchObject({ ok: true });
});

test("a tick's run waits for a reload that reaches its upstream by way of another pipeline", async () => {
  let [value, hold] = [100, gate()];
  const source = amounts(() => hold.opened.then(() => value), { partitions: daily({ since: daysAgo(1) }) });
  const middle = copyOf('middle', source, { partitions: daily({ since: daysAgo(1) }), schedule: 'upstream' });
  const last = copyOf('last', middle, {
    partitions: daily({ since: daysAgo(1) }),
    schedule: RARE,
    lookback: 1,
  });
  const project = await startProject([source, middle, last]);
  hold.open();
  await project.load(source);
  await expect.poll(() => project.states(middle)).toEqual({ [daysAgo(1)]: 'done' });
  await project.idle();

  [value, hold] = [120, gate()];
  await project.tidemark.trigger(source);
  await tick(project, 'last');
  await expect.poll(() => project.states(last)).toEqual({ [daysAgo(1)]: 'waiting' });
  await expect.poll(() => project.query('select from _tidemark.waits')).toHaveLength(1);
  hold.open();
  await expect.poll(() => project.query('select amount from last')).toEqual([{ amount: 120 }]);
});

test('a lookback day whose upstream is missing holds up no other day of its span', async () => {
  const source = amounts(() => 1);
  const ranged = pipeline('ranged', {
    partitions: daily({ since: '2025-01-01' }),
    after: [source],
    batch: 9,
    lookback: 2,
    schedule: RARE,
  }).run('go', () => {});
  const project = await startProject([source, ranged]);
  await project.load(source, daysAgo(3), daysAgo(1));
  await tick(project, 'ranged');
  await expect
    .poll(async () => Object.values(await project.states(ranged, { from: daysAgo(3) })))
    .toEqual(['done', 'waiting', 'done']);
});

test('upstream follows a chain back, and a trigger never waits for its own later stage', async () => {
  const partitions = daily({ since: daysAgo(5) });
  const chain = pipeline('chain', { partitions, afterPrevious: true, batch: 9 }).replace(
    amountsTable('chain'),
    ({ span }) => span.partitions.map(({ key }) => ({ day: key, amount: 1 })),
  );
  const project = await startProject([chain, copyOf('copy', chain, { partitions })]);
  expect(
    await (await project.backfill('copy', { keys: [daysAgo(1)], upstream: true })).result(),
  ).toMatchObject({ state: 'done', done: 6 });

  await project.tidemark.invalidate(chain, { keys: [daysAgo(3)] });
  const plan = await project.tidemark.planTrigger(chain, { upstream: true });
  expect(plan.spans).toEqual([{ first: daysAgo(3), last: daysAgo(1) }]);

  const backfill = await project.tidemark.trigger(chain, {
    keys: [daysAgo(5), daysAgo(3)],
    downstream: true,
  });
  expect(await backfill.result()).toMatchObject({ state: 'done' });
  expect(() =>
    pipeline('merged', { partitions, afterPrevious: true }).merge(amountsTable(), () => [], {
      by: ['amount'],
      newest: 'day',
    }),
  ).toThrow('afterPrevious');
});
