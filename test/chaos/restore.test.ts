import { expect, test } from 'vitest';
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
