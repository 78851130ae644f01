import { connect, daily, monthly, PermanentError, pipeline, quota } from 'tidemark';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../dist/src/local/ports.js';
import { openSite } from '../support/page.js';
import { openProject } from '../support/project.js';

const partitions = monthly({ since: '2023-01' });
const trips = pipeline('trips', { partitions }).run('pull', ({ partition }) => {
  if (partition.key === '2024-03') throw new PermanentError('refused');
});
const totals = pipeline('totals', { partitions, after: [trips] }).run('sum', () => {});
const metered = pipeline('metered', { partitions: daily({ since: '2025-01-01' }) }).run(
  'call',
  async ({ partition, spend }) => {
    if (partition.key === '2025-01-01') throw new PermanentError('refused');
    await spend();
  },
  { quota: quota('api', { limit: 1, per: '24h' }) },
);

let isRefused = true;
const paged = pipeline('paged', { partitions }).run(
  'pull',
  async ({ spend }) => {
    await spend(isRefused ? 6 : 11);
    if (isRefused) throw new PermanentError('refused');
  },
  { quota: quota('pages', { limit: 100, per: '24h' }) },
);

let project, site;

beforeAll(async () => {
  project = await openProject([trips, totals, metered, paged]);
  site = await openSite(project.tidemark);
});

afterAll(async () => {
  await site?.close();
  await project?.close();
});

test('listed months are not titled as a range', async () => {
  const { id } = await project.load(trips, '2023-01', '2023-06');
  expect((await site.get(`/backfills/${id}`)).html).toContain('<h1>2023-01, 2023-06 ');
  expect((await site.get('/backfills')).text).toContain('trips · Parts of 2023-01 to 2023-06');
});

test('a backfill shows its stages, their keys by state, and what it skipped', async () => {
  await project.load(trips, '2024-01');
  const { id } = await (
    await project.backfill(trips, { from: '2024-01', to: '2024-05', downstream: true })
  ).result();
  const { text } = await site.get(`/backfills/${id}`);
  expect(text).toMatch(
    /Stage 1: trips 4 partitions 1 failed 2024-03 3 done 2024-02 ?2024-04 to 2024-05 Stage 2: totals/,
  );
  expect(text).toContain('Skipped 1 partition: done');
});

test('while Temporal is down every screen says so and pausing works, and a retry says that it resumes', async () => {
  const backfill = await project.backfill(metered, { from: '2025-01-01', to: '2025-01-03' });
  await expect.poll(async () => (await backfill.show()).waiting?.why).toBe('waiting for api');

  const env = { ...project.env, TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` };
  const cutOff = await connect({ config: project.tidemark.config, env });
  const other = await openSite(cutOff);
  onTestFinished(() => Promise.all([other.close(), cutOff.close()]).then(() => {}));
  const [paused, ...screens] = await Promise.all([
    other.post(`/backfills/${backfill.id}`, { action: 'pause' }),
    ...['/', '/backfills', '/pipelines/trips', '/pipelines/trips/start'].map((path) => other.get(path)),
  ]);
  for (const { text } of screens) expect(text).toContain('Temporal is down');
  expect((await site.get('/')).text).not.toContain('Temporal is down');
  expect(paused.status).toBe(303);

  expect((await site.get('/pipelines/metered?key=2025-01-03')).text).toContain('Why paused');
  expect((await site.get(`/backfills/${backfill.id}`)).text).toContain('Retry 1 partition and resume?');
  await backfill.cancel();
});

test("a retry is on record as the second person's, and the requests of both count", async () => {
  const backfill = await project.tidemark.trigger(paged, {
    keys: ['2024-01'],
    actor: 'author',
    reason: 'first try',
  });
  await backfill.result();
  isRefused = false;
  await site.post(`/backfills/${backfill.id}`, { action: 'retry', reason: 'new key' });
  await backfill.result();

  expect((await project.tidemark.history(paged)).runs).toMatchObject([
    { state: 'done', actor: expect.stringContaining('(status page)'), reason: 'new key', requests: 11 },
    { state: 'failed', actor: 'author', reason: 'first try', requests: 6 },
  ]);
  expect((await site.get(`/backfills/${backfill.id}`)).text).toContain('Requests 17');
});
