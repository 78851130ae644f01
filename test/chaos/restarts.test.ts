import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { days, pages } from '../support/pipelines.js';
import { gate, startProject } from '../support/project.js';
import { startSource } from '../support/source.js';
import { startOwnServers } from './servers.js';

const CONFIG = fileURLToPath(new URL('../worker/workers.config.ts', import.meta.url));

test('a worker survives a crash of either server in the middle of a step', async () => {
  const { postgres, temporal, db } = await startOwnServers();
  const victims = { '/orders/2025-01-01?page=2': postgres, '/orders/2025-01-02?page=2': temporal };
  const source = await startSource(async (request) => {
    if (request.nth === 1) await victims[request.path]?.kill();
    return pages(2)(request);
  });
  const project = await startProject(CONFIG, { db, workers: 0, env: { SOURCE_URL: source.url } });
  const worker = await project.spawnWorker();

  // The pipeline has no retries, so neither crash may count as the step's own error.
  for (const [index, server] of [postgres, temporal].entries()) {
    const backfill = await project.backfill('orders', days(1, index + 1));
    await server.ended();
    await server.start();
    expect(await backfill.result()).toMatchObject({ state: 'done' });
  }
  expect(await project.query('select amount from orders')).toEqual([{ amount: 2 }, { amount: 2 }]);
  expect(source.log.filter(({ query }) => query.page === '1')).toHaveLength(2);
  expect(worker.exitCode).toBeNull();
});

test("a dead worker's run goes on elsewhere, from the pages that it has", async ({ annotate }) => {
  const source = await startSource((request) =>
    request.query.page === '2' && request.nth === 1 ? gate().opened : pages(2)(request),
  );
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: source.url } });
  const doomed = await project.spawnWorker();
  const backfill = await project.backfill('orders', days(1));
  await source.received(2);
  await project.spawnWorker();
  const killedAt = Date.now();
  doomed.kill('SIGKILL');

  expect(await backfill.result()).toMatchObject({ state: 'done' });
  expect(source.log.map(({ query }) => query.page)).toEqual(['1', '2', '2']);
  await annotate(`Picked up after ${source.log[2].at - killedAt} ms`);
});
