// Workers and clients whose config differs from the deployed one.
import { daily, defineConfig, connect, hourly, pipeline, startWorker } from 'tidemark';
import { expect, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../support/database.js';
import { amounts, amountsTable, days } from '../support/pipelines.js';
import { startProject } from '../support/project.js';

function releases() {
  const calls: string[] = [];
  const release = (version: number, { into = 'amounts', step = 'pull', ...options } = {}) => [
    pipeline('amounts', { partitions: daily({ since: '2025-01-01' }), concurrency: 4, version, ...options })
      .step(step, () => (calls.push(`${step} ${version}`), version))
      .replace(
        amountsTable(into),
        ({ results }) => (calls.push(`write ${version}`), [{ amount: results[step] }]),
      ),
  ];
  return { calls, release };
}

test('work that was planned for a newer version waits for a worker that has it, and says so', async () => {
  const { calls, release } = releases();
  const project = await startProject(release(1));
  const newer = await project.connect(release(2));
  expect((await newer.deploy()).changes).toEqual(['Change the version of amounts from 1 to 2']);

  const backfill = await newer.start(await newer.plan('amounts', days(12)));
  const why = expect.stringContaining('a worker that has version 2 of amounts');
  await expect.poll(() => backfill.show()).toMatchObject({ state: 'waiting', waiting: { why } });
  expect(await newer.status('amounts', days(1))).toMatchObject({ noWorker: why });

  await project.startWorker(release(2));
  expect(await backfill.result()).toMatchObject({ state: 'done', done: 12 });
  expect(calls.sort()).toEqual([...Array(12).fill('pull 2'), ...Array(12).fill('write 2')]);
});

test('with two editions up at once, no run starts over', async () => {
  const { calls, release } = releases();
  const project = await startProject(release(1));
  await project.startWorker(release(1, { step: 'fetch' }));
  expect(await (await project.backfill('amounts', days(12))).result()).toMatchObject({ done: 12 });
  expect(calls).toHaveLength(24);
});

test('a request from another config is refused, naming the difference', async () => {
  const { release } = releases();
  const project = await startProject(release(2), { workers: 0 });
  const refusals = [
    [release(1), 'deployed with version 2, and this config has version 1'],
    [release(2, { into: 'staging' }), 'deployed with the tables amounts, and this config has staging'],
    [
      release(2, { partitions: hourly({ since: '2025-01-01T00' }) }),
      'days in UTC, and this config has hours in UTC',
    ],
  ] as const;
  for (const [config, difference] of refusals) {
    await expect((await project.connect(config)).trigger('amounts')).rejects.toThrow(difference);
  }
  expect((await project.tidemark.backfills()).backfills).toEqual([]);
});

test('a worker that restarts changes nothing that is deployed, and a pipeline it lacks waits', async () => {
  const { release } = releases();
  const project = await startProject(release(1, { concurrency: 8 }), { workers: 0 });
  const edited = [...release(1, { concurrency: 2 }), amounts(() => 1, { name: 'added' })];
  const client = await project.connect(edited);
  await client.deploy();
  await project.startWorker();
  expect((await client.deploy()).changes).toEqual([]);

  const backfill = await client.trigger('added');
  await expect
    .poll(() => backfill.show())
    .toMatchObject({ waiting: { why: expect.stringContaining('a worker') } });
  await project.startWorker(edited);
  expect(await backfill.result()).toMatchObject({ state: 'done' });
});

test('a project that never deploys follows its workers', async () => {
  const { release } = releases();
  const db = await freshDatabase();
  onTestFinished(db.drop);
  for (const version of [1, 2]) {
    const options = { config: defineConfig({ pipelines: release(version) }), env: db.env };
    const worker = await startWorker({ ...options, logTo: { write() {} } });
    const client = await connect(options);
    await (await client.trigger('amounts', { keys: ['2025-01-01'] })).result();
    await Promise.all([worker.stop(), client.close()]);
    expect(await db.query('select amount from amounts')).toEqual([{ amount: version }]);
  }
});
