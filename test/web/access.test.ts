import { once } from 'node:events';
import { get } from 'node:http';
import { daily, pipeline } from 'tidemark';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startStatusPage } from '../../dist/src/web/server.js';
import { openSite } from '../support/page.js';
import { daysAgo, openProject } from '../support/project.js';

const orders = pipeline('orders', { partitions: daily({ since: daysAgo(10) }) }).run('send', () => {});

let project, open, guarded;

beforeAll(async () => {
  project = await openProject([orders], { workers: 0 });
  [open, guarded] = await Promise.all([openSite(project.tidemark), openSite(project.tidemark, 'secret')]);
});

afterAll(async () => {
  await Promise.all([open?.close(), guarded?.close()]);
  await project?.close();
});

const cookieOf = ({ headers }) => headers.get('Set-Cookie').split(';')[0];

test('refuses a busy port', async () => {
  const port = Number(new URL(open.url).port);
  await expect(startStatusPage({ tidemark: project.tidemark, port })).rejects.toMatchObject({
    name: 'InputError',
    message: expect.stringContaining('is in use'),
  });
});

test.each([undefined, '', '\n'])('refuses any address but loopback when the token is %j', async (token) => {
  const started = startStatusPage({ tidemark: project.tidemark, port: 0, host: '0.0.0.0', token });
  await expect(started).rejects.toMatchObject({ name: 'InputError', field: 'token' });
});

test.each([
  ['localhost:9000', 200],
  ['tidemark.example', 403],
  ['127.0.0.1.example', 403],
])('with no token, answers a request for %s with %i', async (host, status) => {
  const [response] = await once(get(open.url, { headers: { host } }), 'response');
  expect(response.resume().statusCode).toBe(status);
});

test('forbids framing, inline scripts and other hosts', async () => {
  const policy = (await open.get('/')).headers.get('Content-Security-Policy');
  expect(policy.split('; ')).toEqual(
    expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]),
  );
});

test('with a token, shows only its health to those who lack it', async () => {
  const [cookie] = cookieOf(await guarded.post('/', { name: 'ops', token: 'secret' })).split('=');
  const status = async (path, headers) => (await guarded.get(path, headers)).status;

  expect(await status('/healthz')).toBe(200);
  for (const path of ['/', '/metrics', '/pipelines/orders', '/backfills']) {
    expect(await status(path)).toBe(401);
    expect(await status(path, { Authorization: 'Bearer secre' })).toBe(401);
    expect(await status(path, { Cookie: `${cookie}=someone` })).toBe(401);
    expect(await status(path, { Authorization: 'Bearer secret' })).toBe(200);
  }
});

test('asks for a name, shows it, and signs out', async () => {
  for (const name of ['', ' ', '\u200b']) {
    const refused = await guarded.post('/', { name, token: 'secret' });
    expect([refused.status, refused.errors]).toEqual([401, { name: expect.stringContaining('Give a name') }]);
  }
  const Cookie = cookieOf(await guarded.post('/', { name: 'Data; team <é> 1.0', token: 'secret' }));
  expect((await guarded.get('/', { Cookie })).text).toContain('Data; team <é> 1.0 Sign out');

  const left = await guarded.post('/sign-out', {}, { Cookie, Origin: guarded.url });
  expect(left.headers.get('Set-Cookie')).toContain(`${Cookie.split('=')[0]}=; Max-Age=0`);
});

test('signs in a second tab whose form was opened before the first signed in', async () => {
  const form = { name: 'ops', token: 'secret' };
  const Cookie = cookieOf(await guarded.post('/', form));
  const { status, headers } = await guarded.post('/pipelines/orders', form, { Cookie, Origin: guarded.url });
  expect([status, headers.get('Location')]).toEqual([303, '/pipelines/orders']);
});

test('keeps two pages on one host signed in', async () => {
  const other = await openSite(project.tidemark, 'another secret');
  onTestFinished(() => other.close());
  const cookies = [
    cookieOf(await guarded.post('/', { name: 'ops', token: 'secret' })),
    cookieOf(await other.post('/', { name: 'ops', token: 'another secret' })),
  ];
  // A browser keeps one cookie of each name for a host, whatever the port.
  const Cookie = [...new Map(cookies.map((cookie) => [cookie.split('=')[0], cookie])).values()].join('; ');
  expect([(await guarded.get('/', { Cookie })).status, (await other.get('/', { Cookie })).status]).toEqual([
    200, 200,
  ]);
});
