import { quota } from 'tidemark';
import { expect, test } from 'vitest';
import { amounts, days, pages, sumPages } from '../support/pipelines.js';
import { startProject } from '../support/project.js';
import { startSource, status } from '../support/source.js';

test('only as many waiters wake as there are grants', async () => {
  const source = await startSource(pages(1));
  let attempts = 0;
  const loader = amounts((context) => (attempts++, sumPages(context, source.url)), {
    step: { quota: quota('api', { limit: 3, per: '2s', margin: '1s' }) },
    concurrency: 15,
  });
  const project = await startProject([loader]);

  expect(await (await project.backfill(loader, days(15))).result()).toMatchObject({
    state: 'done',
    done: 15,
  });
  expect(source.busiest(2000)).toBeLessThanOrEqual(3);
  // Each is refused once at most, before it joins the line. If all woke for every window, it would be 45.
  expect(attempts).toBeLessThanOrEqual(30);
});

test('quota resume ends a pause that the source asked for, on record', async () => {
  const source = await startSource((request) =>
    source.log.length === 1 ? status(429, { 'retry-after': '400000' }) : pages(1)(request),
  );
  const step = { quota: quota('api', { limit: 10, per: '1h' }) };
  const loader = amounts((context) => sumPages(context, source.url), { step });
  const project = await startProject([loader]);
  const { tidemark } = project;
  const refused = await tidemark.trigger(loader);
  await expect.poll(() => refused.show()).toMatchObject({ state: 'waiting' });
  const behind = await project.backfill(loader, days(1));
  await expect.poll(() => behind.show()).toMatchObject({ waiting: { why: 'waiting for api' } });

  await expect(tidemark.resumeQuota('apy')).rejects.toThrow("There is no quota 'apy'. Did you mean 'api'?");
  expect(await tidemark.resumeQuota('api', { reason: 'a wrong header' })).toMatchObject({
    released: 1,
    quota: { heldUntil: null },
  });
  expect([await refused.result(), await behind.result()]).toMatchObject([
    { state: 'done' },
    { state: 'done' },
  ]);
  expect((await tidemark.history(loader)).events).toContainEqual(
    expect.objectContaining({ action: 'resume quota', actor: 'tester', reason: 'a wrong header' }),
  );
});

test("waiters follow a deployed limit, which a worker's own config doesn't change", async () => {
  const source = await startSource(pages(1));
  const limitedTo = (limit: number) => [
    amounts((context) => sumPages(context, source.url), {
      step: { quota: quota('api', { limit, per: '24h' }) },
      concurrency: 4,
    }),
  ];
  const project = await startProject(limitedTo(1), { workers: 0 });
  await project.startWorker(limitedTo(100));
  const backfill = await project.backfill('amounts', days(4));
  const waiting = async () =>
    (await backfill.show()).active.filter(({ state }) => state === 'waiting').length;
  await expect.poll(waiting).toBe(3);
  expect(source.log).toHaveLength(1);

  const { changes } = await (await project.connect(limitedTo(4))).deploy();
  expect(changes).toEqual(['Change the quota api from 1 per 24h to 4 per 24h']);
  expect(await backfill.result()).toMatchObject({ state: 'done', requests: 4 });
  expect((await project.tidemark.quotas()).quotas).toMatchObject([{ limit: 4, used: 4 }]);
});
