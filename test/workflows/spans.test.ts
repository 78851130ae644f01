import { daily, NotReady, PermanentError, pipeline } from 'tidemark';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { amountsTable, days } from '../support/pipelines.js';
import { daysAgo, gate, startProject } from '../support/project.js';
import { RARE, tick } from '../support/ticks.js';

/** Each day's amount is its day of the month. `calls` has each run's first and last day. */
function ranged(options = {}, onRead: (call: string) => unknown = () => {}) {
  const calls: string[] = [];
  const ids: string[] = [];
  const loader = pipeline('ranged', {
    partitions: daily({ since: '2025-01-01' }),
    batch: 10,
    concurrency: 4,
    ...options,
  })
    .step('pull', async ({ span, run }) => {
      const call = `${span.first.start.day}-${span.last.start.day}`;
      calls.push(call);
      ids.push(run.id);
      await onRead(call);
      return span.partitions.map(({ key, start }) => ({ day: key, amount: start.day }));
    })
    .replace(amountsTable(), ({ results }) => results.pull);
  return { loader, calls, ids };
}

test('a plan lists spans, which end at a gap or at what is done, and counts partitions', async () => {
  const { loader, calls } = ranged({ estimate: { requests: 1 } });
  const project = await startProject([loader]);
  expect(await project.tidemark.plan(loader, { ...days(25), batch: 5 })).toMatchObject({
    requests: 5,
    total: 25,
  });
  await expect(project.tidemark.plan(loader, { ...days(25), batch: 11 })).rejects.toThrow('at most 10');
  await project.load(loader, '2025-01-04');

  const plan = await project.tidemark.plan(loader, { ...days(16), keys: ['2025-01-20'] });
  expect(plan.spans.map(({ first, last }) => `${first.slice(8)}-${last.slice(8)}`)).toEqual([
    '01-03',
    '05-14',
    '15-16',
    '20-20',
  ]);
  expect(await (await project.tidemark.start(plan)).result()).toMatchObject({
    state: 'done',
    total: 16,
    done: 16,
  });
  expect(calls.sort()).toEqual(['1-3', '15-16', '20-20', '4-4', '5-14']);
  expect(await project.query('select from amounts where amount = extract(day from day)')).toHaveLength(17);

  const reversed = await project.tidemark.plan(loader, { ...days(12), rerun: true, reverse: true });
  expect(reversed.spans).toEqual([
    { first: '2025-01-03', last: '2025-01-12' },
    { first: '2025-01-01', last: '2025-01-02' },
  ]);
});

test('backfills whose spans overlap load each day once, under run ids of their own', async () => {
  const hold = gate();
  const { loader, calls, ids } = ranged({}, () => hold.opened);
  const project = await startProject([loader]);
  await project.backfill(loader, days(3, 4));
  await expect.poll(() => calls).toEqual(['4-6']);
  const wide = await project.backfill(loader, days(10));
  await expect.poll(() => wide.show()).toMatchObject({ state: 'waiting' });
  hold.open();

  expect(await wide.result()).toMatchObject({ state: 'done', done: 10 });
  expect(calls).toEqual(['4-6', '1-3', '7-10']);
  expect(new Set(ids).size).toBe(3);
});

test('many crossing spans all end', async () => {
  const { loader, calls } = ranged();
  const project = await startProject([loader], { workers: 0 });
  for (const batch of [3, 7, 10])
    await project.backfill(loader, { ...days(20), batch, reverse: batch === 7 });
  await project.startWorker();
  await project.idle();
  const loaded = calls
    .map((call) => call.split('-').map(Number))
    .reduce((sum, [first, last]) => sum + last - first + 1, 0);
  expect(loaded).toBe(20);
  expect((await project.tidemark.status(loader, days(20))).counts.done).toBe(20);
});

test('a step that fails fails its span, and retry loads that span again', async () => {
  let isBroken = true;
  const { loader, calls } = ranged(
    { batch: 3 },
    (call) => isBroken && call === '4-6' && Promise.reject(new PermanentError('no')),
  );
  const project = await startProject([loader]);
  const backfill = await project.backfill(loader, days(9));
  expect((await backfill.result()).failed.map(({ key }) => key)).toEqual([
    '2025-01-04',
    '2025-01-05',
    '2025-01-06',
  ]);
  [isBroken, calls.length] = [false, 0];
  await backfill.retry();
  expect(await backfill.result()).toMatchObject({ state: 'done', total: 9, done: 9 });
  expect(calls).toEqual(['4-6']);
});

test('a tick batches its lookback, and a step that reads `partition` fails by name', async () => {
  const { loader, calls } = ranged({ schedule: RARE, lookback: 4 });
  const careless = pipeline('careless', { partitions: daily({ since: '2025-01-01' }), batch: 2 }).run(
    'go',
    ({ partition }) => partition,
  );
  const project = await startProject([loader, careless]);
  await tick(project, 'ranged');
  await project.idle();
  expect(calls).toEqual([[5, 1].map((back) => Number(daysAgo(back).slice(8))).join('-')]);
  expect((await project.load(careless)).failed).toMatchObject([
    { error: expect.stringContaining('Use span.first') },
  ]);
});

test('steps that have proved quick go as local activities, and keep their retries and saved results', async () => {
  const calls: string[] = [];
  const loader = pipeline('quick', {
    partitions: daily({ since: '2025-01-01' }),
    retry: { retries: 1, delay: '10ms' },
  })
    .step('pull', () => calls.push('pull'))
    .run('send', ({ partition }) => {
      if (partition.key === '2025-02-01' && calls.push('send') === 2) throw new Error('once');
    });
  const project = await startProject([loader]);
  await (await project.backfill(loader, days(8))).result();
  // The proof is a matter of time, which a busy machine may not give.
  await project.query('update _tidemark.runs set worked_ms = 1');
  calls.length = 0;

  expect(await project.load(loader, '2025-02-01')).toMatchObject({ state: 'done' });
  expect(calls).toEqual(['pull', 'send', 'send']);
  const [{ workflowId }] = (await project.tidemark.history(loader)).runs;
  const { events } = await project.temporal.workflow.getHandle(workflowId).fetchHistory();
  expect(events!.filter((event) => event.markerRecordedEventAttributes)).toHaveLength(2);
  expect(events!.filter((event) => event.activityTaskScheduledEventAttributes)).toHaveLength(1);
});

test('ticks restart a waiting span with other params only once, and the rest of their span goes ahead', async () => {
  const orders: string[] = [];
  let isReady = false;
  const loader = pipeline('priced', {
    partitions: daily({ since: '2025-01-01' }),
    params: z.object({ amount: z.number().default(1) }),
    batch: 9,
    schedule: RARE,
    lookback: 2,
  })
    .step('order', ({ span, params }) => orders.push(`${params.amount} for ${span.partitions.length} days`))
    .replace(amountsTable(), ({ span, params: { amount } }) => {
      if (amount === 2 && !isReady) throw new NotReady('building', { retryAfter: '200ms' });
      return span.partitions.map(({ key }) => ({ day: key, amount }));
    });
  const project = await startProject([loader]);
  const backfill = await project.backfill(loader, {
    from: daysAgo(5),
    to: daysAgo(2),
    params: { amount: 2 },
  });
  const polling = { waiting: { why: expect.stringContaining('building') } };
  await expect.poll(() => backfill.show()).toMatchObject(polling);
  await tick(project, 'priced');
  await expect.poll(() => orders).toEqual(['2 for 4 days', '1 for 3 days', '2 for 4 days']);

  await tick(project, 'priced');
  await expect.poll(() => project.query(`select from _tidemark.waits where kind = 'turn'`)).toHaveLength(1);
  expect(orders.slice(3)).toEqual(['1 for 1 days']);
  isReady = true;
  await project.idle();
  expect(orders.slice(4)).toEqual(['1 for 2 days']);
  expect(await project.query('select amount from amounts order by day')).toEqual(
    [2, 2, 1, 1, 1].map((amount) => ({ amount })),
  );
});
