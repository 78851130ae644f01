import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { gate, startProject } from '../support/project.js';
import { startSource } from '../support/source.js';
import { days, pages } from '../support/pipelines.js';

const CONFIG = fileURLToPath(new URL('workers.config.ts', import.meta.url));

async function withTwoWorkers(url: string) {
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: url } });
  return { ...project, processes: await Promise.all([project.spawnWorker(), project.spawnWorker()]) };
}

test('a quota holds over two pipelines and two workers, one of them killed', async () => {
  const source = await startSource(pages(4));
  const project = await withTwoWorkers(source.url);
  const backfills = await Promise.all(['orders', 'refunds'].map((name) => project.backfill(name, days(16))));
  await source.received(30);
  project.processes[0].kill('SIGKILL');

  for (const backfill of backfills)
    expect(await backfill.result()).toMatchObject({ state: 'done', done: 16 });
  expect(source.busiest(3000)).toBe(20);
  expect(new Set(source.paths()).size).toBe(128);
  // Six runs can each have one request in flight.
  expect(source.log.length).toBeLessThanOrEqual(128 + 6);
  expect(await project.query('select distinct amount from (table orders union all table refunds) t')).toEqual(
    [{ amount: 4 }],
  );
  expect(await project.query('select from _tidemark.answers')).toEqual([]);
});

test('concurrency holds over two backfills and two workers, and a shared partition loads once', async () => {
  const inside = new Set<string>();
  const paired = gate();
  let most = 0;
  const source = await startSource(async ({ path }) => {
    const [, step, key] = path.split('/');
    if (step === 'leave') return inside.delete(key);
    most = Math.max(most, inside.add(key).size);
    if (most === 2) paired.open();
    return paired.opened.then(() => true);
  });
  const project = await withTwoWorkers(source.url);
  const plans = await Promise.all(
    [days(20), days(20, 11)].map((range) => project.tidemark.plan('bounded', range)),
  );
  const backfills = await Promise.all(plans.map((plan) => project.tidemark.start(plan)));

  for (const backfill of backfills)
    expect(await backfill.result()).toMatchObject({ state: 'done', done: 20 });
  expect(most).toBe(2);
  expect(source.log).toHaveLength(2 * 30);
});

test.for(['/read', '/write'])(
  'an attempt that freezes at %s never overwrites its successor',
  async (stall) => {
    let frozen = 0;
    const source = await startSource(({ path, nth, headers }) => {
      if (path === stall && nth === 1) process.kill((frozen = Number(headers.pid)), 'SIGSTOP');
      return nth === 1 ? 100 : 120;
    });
    const project = await withTwoWorkers(source.url);

    // The step's retry delay is an hour, which a lost worker must not cost.
    expect(await project.load('guarded', '2025-01-01')).toMatchObject({ state: 'done' });
    process.kill(frozen, 'SIGCONT');
    await expect
      .poll(() => project.logs)
      .toContainEqual(expect.objectContaining({ pid: frozen, msg: expect.stringContaining('attempt lost') }));
    expect(await project.query('select amount from guarded')).toEqual([{ amount: 120 }]);
    expect(await project.tidemark.verify('guarded')).toMatchObject({ ok: true, checked: 1 });
  },
);

test('on SIGTERM a worker finishes a short step, and hands a long one over at no cost to its run', async () => {
  const stopping = gate();
  const source = await startSource(async ({ path, nth, query }) => {
    if (path === '/orders/2025-01-01?page=2' && nth === 1) await gate().opened;
    if (path === '/orders/2025-01-02?page=2') await stopping.opened;
    return pages(2)({ query });
  });
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: source.url } });
  const leaving = await project.spawnWorker();
  const backfill = await project.backfill('orders', days(2));
  await source.received(4);
  await project.spawnWorker();
  // One more lost attempt would fail either run.
  await project.query('update _tidemark.attempts set lost = 9');

  leaving.kill('SIGTERM');
  stopping.open();
  expect(await once(leaving, 'exit')).toEqual([0, null]);
  expect(await backfill.result()).toMatchObject({ state: 'done', done: 2, requests: 5 });
  expect(source.paths().slice(4)).toEqual(['/orders/2025-01-01?page=2']);
  const handOvers = project.logs.filter(({ msg }) => msg === 'handed over');
  expect(handOvers).toMatchObject([{ pid: leaving.pid, partition: '2025-01-01' }]);
});
