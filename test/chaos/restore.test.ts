import { NotReady } from 'tidemark';
import { expect, inject, test } from 'vitest';
import { WAKE_SIGNAL } from '../../dist/src/protocol.js';
import { backUp } from '../support/backup.js';
import { amounts } from '../support/pipelines.js';
import { gate, startProject } from '../support/project.js';
import { persist } from './rig.js';

test('an attempt that outlives a restore cannot write as the new run that has its number', async () => {
  const gates = { '2025-01-01': gate(), '2025-06-01': gate() };
  const begun: string[] = [];
  const loader = amounts(async ({ partition }) => {
    begun.push(partition.key);
    await gates[partition.key].opened;
    return partition.start.month;
  });
  // No renewal of its lease comes soon enough to stop the old attempt, so only the fence can.
  const timing = { beat: 100_000, heartbeatTimeout: 200_000, lease: 400_000 };
  const project = await startProject([loader], { timing });
  const restore = await backUp(project.db);
  await project.tidemark.trigger(loader, { keys: ['2025-01-01'] });
  await expect.poll(() => begun).toHaveLength(1);

  await restore();
  await persist(() => project.tidemark.deploy());
  const june = await project.tidemark.trigger(loader, { keys: ['2025-06-01'] });
  await expect.poll(() => begun).toHaveLength(2);
  gates['2025-01-01'].open();
  await expect
    .poll(() => project.logs, { timeout: 20_000 })
    .toContainEqual(
      expect.objectContaining({ partition: '2025-01-01', msg: expect.stringContaining('attempt lost') }),
    );
  gates['2025-06-01'].open();

  expect(await june.result()).toMatchObject({ state: 'done' });
  expect(await project.query('select * from amounts')).toEqual([{ day: '2025-06-01', amount: 6 }]);
});

test('a run that a restore puts back in the queue starts again, though later runs behind it have every place', async () => {
  const gates = { '2025-06-01': gate(), '2025-01-02': gate() };
  const begun: string[] = [];
  const loader = amounts(
    async ({ partition }) => {
      begun.push(partition.key);
      await gates[partition.key]?.opened;
      return partition.start.day;
    },
    { concurrency: 1 },
  );
  const project = await startProject([loader]);
  await project.tidemark.trigger(loader, { keys: ['2025-06-01'] });
  await expect.poll(() => begun).toEqual(['2025-06-01']);
  const january = await project.backfill(loader, { from: '2025-01-01', to: '2025-01-03' });
  await expect.poll(() => project.query('select kind from _tidemark.waits')).toEqual([{ kind: 'slot' }]);
  const restore = await backUp(project.db);
  gates['2025-06-01'].open();
  await expect.poll(() => begun).toEqual(['2025-06-01', '2025-01-01', '2025-01-02']);

  await restore();
  gates['2025-01-02'].open();

  await expect
    .poll(() => january.show(), { timeout: 40_000 })
    .toMatchObject({ state: 'done', done: 3, failed: [] });
  expect(await project.query('select amount from amounts order by day')).toEqual(
    [1, 2, 3].map((amount) => ({ amount })),
  );
});

test('a run that a restore puts back on a timer goes on, though its workflow has none', async () => {
  let isReady = false;
  const loader = amounts(({ partition }) => {
    if (!isReady) throw new NotReady('The report is being built', { retryAfter: '2s' });
    return partition.start.day;
  });
  const project = await startProject([loader]);
  const waits = () => project.query('select kind from _tidemark.waits');
  const backfill = await project.backfill(loader, { keys: ['2025-01-01'] });
  await expect.poll(waits).toEqual([{ kind: 'source' }]);
  const restore = await backUp(project.db);
  await backfill.pause();
  await expect.poll(waits).toEqual([{ kind: 'pause' }]);
  isReady = true;

  await restore();

  await expect.poll(() => backfill.show(), { timeout: 40_000 }).toMatchObject({ state: 'done', done: 1 });
  expect(await project.query('select amount from amounts')).toEqual([{ amount: 1 }]);
});

test('a backfill goes on although a restore forgets which runs it took over when it continued as new', async () => {
  const slow = gate();
  const loader = amounts(async ({ partition }) => (await slow.opened, partition.start.day));
  const project = await startProject([loader]);
  const backfill = await project.backfill(loader, { from: '2025-01-01', to: '2025-01-02', concurrency: 1 });
  await expect.poll(() => backfill.show()).toMatchObject({ running: 1 });
  const restore = await backUp(project.db);
  const workflow = project.temporal.workflow.getHandle((await backfill.show()).workflowId);
  for (let events = 0; events < inject('historyLimit'); events += 50) {
    await Promise.all(Array.from({ length: 50 }, () => workflow.signal(WAKE_SIGNAL)));
  }
  await expect
    .poll(() => project.query('select cardinality(inherited) as runs from _tidemark.backfills'))
    .toEqual([{ runs: 1 }]);
  await expect.poll(async () => (await workflow.describe()).raw.pendingWorkflowTask).toBeNull();

  await restore();
  slow.open();

  await expect.poll(() => backfill.show(), { timeout: 40_000 }).toMatchObject({ state: 'done', done: 2 });
});
