import { daily, pipeline, quota, type StepContext } from 'tidemark';
import { expect, test } from 'vitest';
import { amounts, days } from '../support/pipelines.js';
import { startProject } from '../support/project.js';
import { startSource, status } from '../support/source.js';

const api = quota('api', { limit: 3, per: '1h', perMember: true });
const MEMBERS = ['acme', 'a/b "c"', 'globex'];

const forEach = (work: (context: StepContext) => unknown) =>
  pipeline('ads', { partitions: daily({ since: '2025-01-01' }), each: { account: MEMBERS } }).run(
    'pull',
    work,
    {
      quota: api,
    },
  );

test('each member has a budget, and one that is refused holds up no other', async () => {
  const source = await startSource(({ query }) =>
    query.of === 'acme' ? status(429, { 'retry-after': '7200' }) : {},
  );
  const ads = forEach(({ fetch, member }) => fetch(`${source.url}/?${new URLSearchParams({ of: member! })}`));
  const project = await startProject([ads]);
  const { tidemark } = project;
  const hoursUntil = (instant: string) => Math.round((Date.parse(instant) - Date.now()) / 3_600_000);

  expect(hoursUntil((await tidemark.plan(ads, days(3))).finishesAt)).toBe(0);
  const plan = await tidemark.plan(ads, days(4));
  expect(hoursUntil(plan.finishesAt)).toBe(1);
  expect(plan).toMatchObject({
    requests: 12,
    quotas: [{ perMember: true, left: 3, requests: 4, windows: [{ requests: 3 }, { requests: 1 }] }],
  });

  const backfill = await tidemark.start(plan);
  await expect.poll(() => backfill.show()).toMatchObject({ state: 'waiting', done: 6 });
  expect(source.log).toHaveLength(7);
  expect(hoursUntil((await backfill.show()).finishesAt!)).toBe(2);
  const [use] = (await tidemark.quotas()).quotas;
  expect(use).toMatchObject({ perMember: true, used: 3, left: 0, heldUntil: null });
  expect(use.members).toMatchObject([
    { member: 'acme', used: 1, heldUntil: expect.any(String) },
    { member: 'a/b "c"', used: 3, heldUntil: null },
    { member: 'globex', used: 3, heldUntil: null },
  ]);

  expect(await tidemark.resumeQuota('api', { only: ['globex'] })).toMatchObject({ released: 0 });
  expect(await tidemark.resumeQuota('api', { only: ['acme'] })).toMatchObject({ released: 1 });
  await source.received(8);
});

test('a pipeline without members is refused such a quota', () => {
  expect(() => amounts(() => 1, { step: { quota: api } })).toThrow(
    "Pipeline 'amounts': step 'pull': quota: 'api' has perMember, but the pipeline has no each",
  );
});
