import { once } from 'node:events';
import { get } from 'node:http';
import { daily, PermanentError, pipeline, quota } from 'tidemark';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { startStatusPage } from '../../dist/src/web/server.js';
import { queryAt } from '../support/database.js';
import { daysAgo, openProject, startProject } from '../support/project.js';

const api = quota('api', { limit: 100, per: '24h', reserve: 10 });
const orders = pipeline('orders', { partitions: daily({ since: daysAgo(10) }) }).run(
  'call',
  async ({ partition, spend }) => {
    await spend(2);
    if (partition.key === daysAgo(8)) throw new PermanentError('refused');
  },
  { quota: api },
);
const exports = pipeline('exports', { partitions: daily({ since: daysAgo(10) }) }).run('send', () => {});

let project, site;

beforeAll(async () => {
  project = await openProject([orders, exports]);
  site = await startStatusPage({ tidemark: project.tidemark, port: 0 });
});

afterAll(async () => {
  await site?.close();
  await project?.close();
});

async function serve(options) {
  const page = await startStatusPage({ tidemark: project.tidemark, port: 0, ...options });
  onTestFinished(() => page.close());
  return page.url;
}

const post = (path, fields, headers = { Origin: site.url }) =>
  fetch(site.url + path, { method: 'POST', body: new URLSearchParams(fields), headers, redirect: 'manual' });

/** The form as it is sent to confirm its plan. */
async function previewed(fields) {
  const html = await (await post('/pipelines/exports/start', fields)).text();
  const hidden = (name) => new RegExp(`name="${name}" value="([^"]+)"`).exec(html)[1];
  return { ...fields, id: hidden('id'), digest: hidden('digest'), action: 'start' };
}

const exportIds = async () =>
  (await project.tidemark.backfills({ pipeline: 'exports' })).backfills.map(({ id }) => id);

describe('listening', () => {
  test('refuses a busy port', async () => {
    await expect(serve({ port: Number(new URL(site.url).port) })).rejects.toMatchObject({
      name: 'InputError',
      message: expect.stringContaining('is in use'),
    });
  });

  test.each([undefined, '', '\n'])('refuses any address but loopback when the token is %j', async (token) => {
    await expect(serve({ host: '0.0.0.0', token })).rejects.toMatchObject({
      name: 'InputError',
      field: 'token',
    });
  });

  test.each([
    ['localhost:9000', 200],
    ['tidemark.example', 403],
    ['127.0.0.1.example', 403],
  ])('with no token, answers a request for %s with %i', async (host, status) => {
    const [response] = await once(get(site.url, { headers: { host } }), 'response');
    expect(response.resume().statusCode).toBe(status);
  });

  test('with a token, shows only its health to those who lack it', async () => {
    const url = await serve({ token: 'secret' });
    const status = async (path, headers) => (await fetch(url + path, { headers })).status;

    expect(await status('/healthz')).toBe(200);
    for (const path of ['/', '/metrics', '/pipelines/orders', '/backfills']) {
      expect(await status(path)).toBe(401);
      expect(await status(path, { Authorization: 'Bearer secre' })).toBe(401);
      expect(await status(path, { Cookie: 'tidemark_session=name%3Dsomeone' })).toBe(401);
      expect(await status(path, { Authorization: 'Bearer secret' })).toBe(200);
    }
  });

  test('forbids framing, inline scripts and other hosts', async () => {
    const policy = (await fetch(site.url)).headers.get('Content-Security-Policy');
    expect(policy.split('; ')).toEqual(
      expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]),
    );
  });
});

describe('starting work', () => {
  test('starts nothing for a link, another site, or a form that differs from its preview', async () => {
    const form = await previewed({ mode: 'keys', keys: daysAgo(2) });
    const path = '/pipelines/exports/start';

    expect((await fetch(`${site.url}${path}?${new URLSearchParams(form)}`)).status).toBe(200);
    expect((await post(path, form, { Origin: 'http://tidemark.example' })).status).toBe(403);
    expect((await post(path, form, {})).status).toBe(403);
    expect((await post(path, { ...form, keys: daysAgo(3) })).status).toBe(409);
    expect(await exportIds()).not.toContain(form.id);
  });

  test('starts one backfill for a form sent twice at once, and again after it has ended', async () => {
    const before = await exportIds();
    const form = await previewed({ mode: 'range', from: daysAgo(6), to: daysAgo(5) });
    const send = async () => (await post('/pipelines/exports/start', form)).headers.get('Location');

    const answers = await Promise.all([send(), send()]);
    await project.idle();
    expect([...answers, await send()]).toEqual(Array(3).fill(`/backfills/${form.id}`));
    expect(await exportIds()).toEqual([form.id, ...before]);
  });

  test.each([
    ['from', { mode: 'range' }, 'Expected the first key'],
    ['to', { mode: 'range', from: daysAgo(2), to: daysAgo(3) }, 'ends before it starts'],
    ['keys', { mode: 'keys', keys: `${daysAgo(2)}\r\n2999-01-01` }, 'is not complete'],
    ['conf', { mode: 'conf', conf: "{'days': []}" }, 'Expected a JSON object'],
    ['conf', { mode: 'conf', conf: '{"days": ["2023-1"]}' }, 'Expected YYYY-MM-DD'],
    ['concurrency', { mode: 'missing', concurrency: 'two' }, 'Expected a whole number'],
    ['concurrency', { mode: 'missing', concurrency: '2' }, 'at most'],
    ['at', { mode: 'missing', at: 'soon' }, 'Expected'],
  ])('shows a mistake beside %s: %j', async (field, form, message) => {
    const response = await post('/pipelines/exports/start', form);
    expect(response.status).toBe(400);
    expect(await response.text()).toMatch(new RegExp(`id="note-${field}" class="error">[^<]*${message}`));
  });

  test('refuses a form that is too large', async () => {
    const response = await post('/pipelines/exports/start', { mode: 'keys', keys: 'x'.repeat(5 * 2 ** 20) });
    expect(response.status).toBe(413);
  });
});

test.each([
  ['/pipelines/ordrs', 404, 'Did you mean'],
  ['/pipelines/orders?key=2025-1-1', 400, 'Expected YYYY-MM-DD'],
  ['/backfills/nothing', 404, 'There is no backfill'],
  ['/backfills/%00', 404, 'There is no such page'],
  ['/elsewhere', 404, 'There is no such page'],
])('explains %s', async (path, status, message) => {
  const response = await fetch(site.url + path);
  expect([response.status, await response.text()]).toEqual([status, expect.stringContaining(message)]);
});

test('serves the ledger as Prometheus metrics', async () => {
  await project.load(orders, daysAgo(10), daysAgo(9), daysAgo(8));
  const response = await fetch(`${site.url}/metrics`);
  const lines = (await response.text()).split('\n').filter((line) => line.startsWith('tidemark_'));
  const metrics = Object.fromEntries(
    lines.map((line) => line.split(' ')).map(([name, value]) => [name, Number(value)]),
  );
  const sinceMidnight = (Date.now() / 1000) % 86_400;

  expect(response.headers.get('Content-Type')).toContain('text/plain; version=0.0.4');
  expect(metrics).toMatchObject({
    'tidemark_partitions{pipeline="orders",state="done"}': 2,
    'tidemark_partitions{pipeline="orders",state="failed"}': 1,
    'tidemark_partitions{pipeline="orders",state="missing"}': 7,
    'tidemark_due_partition_age_seconds{pipeline="orders"}': expect.closeTo(sinceMidnight, -2),
    'tidemark_data_age_seconds{pipeline="orders"}': expect.closeTo(8 * 86_400 + sinceMidnight, -2),
    'tidemark_problems{pipeline="orders",kind="overdue"}': 0,
    'tidemark_quota_used{quota="api"}': 6,
    'tidemark_quota_limit{quota="api"}': 100,
    'tidemark_quota_reserve{quota="api"}': 10,
    'tidemark_run_duration_seconds_bucket{pipeline="orders",state="done",le="+Inf"}': 2,
    'tidemark_run_duration_seconds_count{pipeline="orders",state="failed"}': 1,
    tidemark_workers: 1,
  });

  await project.load(orders);
  const after = await (await fetch(`${site.url}/metrics`)).text();
  expect(after).toContain('tidemark_due_partition_age_seconds{pipeline="orders"} 0\n');
});

test('says so while the database is down, and recovers', async () => {
  const { tidemark, db } = await startProject([exports], { workers: 0 });
  const url = await serve({ tidemark });
  const name = new URL(db.url).pathname.slice(1);
  const admin = (text) => queryAt(inject('servers').DATABASE_URL, text);
  const statuses = () =>
    Promise.all(['/', '/metrics', '/healthz'].map(async (path) => (await fetch(url + path)).status));
  expect(await (await fetch(url)).text()).toContain('No worker is running');

  await admin(`alter database ${name} allow_connections false`);
  try {
    await admin(`select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = '${name}'`);
    expect(await statuses()).toEqual([503, 503, 503]);
    expect(await (await fetch(url)).text()).toContain('PostgreSQL');
  } finally {
    await admin(`alter database ${name} allow_connections true`);
  }
  expect(await statuses()).toEqual([200, 200, 200]);
});
