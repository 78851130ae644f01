import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { describeError } from '../../dist/src/core/errors.js';
import { Redactor } from '../../dist/src/core/redact.js';

const pem = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
  type: 'pkcs8',
  format: 'pem',
}) as string;
const pemLine = pem.split('\n')[2];

const redactor = new Redactor({
  GCP_PRIVATE_KEY: pem,
  DATABASE_URL: 'postgres://app:p%40ss%22w%5Cx9Zq@db.internal/prod',
  DB_PASS: 'hunt3r2',
  STRIPE_APIKEY: 'sk_local_4eC39Hq',
  SECRET_KEY_BASE: 'base-71d0c4aa',
  SERVICE_ACCOUNT: '{"client_email": "loader@example.com", "client_secret": "cs-90c1e77b"}',
  WAREHOUSE: 'Server=db;Password=odbc-55e1;Database=sales',
  LOCAL_URL: 'postgres://postgres:postgres@localhost/dev',
  GOOGLE_APPLICATION_CREDENTIALS: '/etc/keys/loader.json',
  OAUTH_TOKEN_URL: 'https://id.example/oauth',
  COSMOS_PRIMARY_KEY: 'cosmos-3fa85f64',
  PARTITION_KEY: 'created_day',
  PWD: '/srv/pipelines',
});

test.for([
  [pem, pemLine],
  ['p@ss"w\\x9Zq', 'x9Zq'],
  ['hunt3r2', 'hunt3r2'],
  ['sk_local_4eC39Hq', '4eC39Hq'],
  ['base-71d0c4aa', '71d0c4aa'],
  ['cs-90c1e77b', '90c1e77b'],
  ['odbc-55e1', '55e1'],
  ['cosmos-3fa85f64', '3fa85f64'],
])('a configured secret is hidden however it is wrapped (%#)', ([secret, telltale]) => {
  const texts = [
    secret,
    describeError({ config: { value: secret } }),
    JSON.stringify({ body: JSON.stringify({ value: secret }) }),
    `?value=${encodeURIComponent(secret)}`,
  ];
  const fields = {
    a: [{ b: secret }],
    c: new Error(secret),
    d: new Map([[secret, 1]]),
    e: Buffer.from(secret),
  };
  for (const hidden of [
    ...texts.map((text) => redactor.hide(text)),
    JSON.stringify(redactor.hideIn(fields)),
  ]) {
    expect(hidden).toContain('[hidden]');
    expect(hidden).not.toContain(telltale);
  }
});

test.for([
  ['GET /v1?api_key=abc&page=2', 'GET /v1?api_key=[hidden]&page=2'],
  ['GET /v1?key=AIzaSy0123456789', 'GET /v1?key=[hidden]'],
  ['mysql://root:p@ss@db/x', 'mysql://root:[hidden]@db/x'],
  [`{ password: 'a b', user: 'app' }`, `{ password: '[hidden]', user: 'app' }`],
  ['{"access_token":"abc","rows":"7"}', '{"access_token":"[hidden]","rows":"7"}'],
  ['url=https://x/?token=abc', 'url=https://x/?token=[hidden]'],
  [`{ body: '{"secret":"abc"}' }`, `{ body: '{"secret":"[hidden]"}' }`],
  ['sent Bearer abc.123.def', 'sent Bearer [hidden]'],
])('a secret that nobody configured is known by its place: %s', ([text, hidden]) => {
  expect(redactor.hide(text)).toBe(hidden);
});

test.for([
  'No rows for date_key=2025-01-01',
  'GET /report?key=2025-01&sort_key=created_at&author=somebody&page_token=abc123def456&max_tokens=100',
  `{ key: 'acme', token_type: 'bearer' }`,
  'The token: expired, in /srv/pipelines, by created_day',
  'postgres refused /etc/keys/loader.json of loader@example.com at https://id.example/oauth',
])('ordinary values stay readable, also after a request has carried them: %s', (text) => {
  for (const [, name, value] of text.matchAll(/(\w+)=([\w-]+)/g)) redactor.learn(name, value);
  expect(redactor.hide(text)).toBe(text);
});

test("a request's credentials are hidden when the source echoes them", () => {
  redactor.learn('x-partner-key', 'partner-77aa19');
  redactor.learn('authorization', `Basic ${btoa('app:basic-0b3d41')}`);
  expect(redactor.hide('Bad key partner-77aa19 or basic-0b3d41')).toBe('Bad key [hidden] or [hidden]');
});

test('fields are hidden by name at any depth, and a circle ends', () => {
  const fields = { key: '2025-01-01', at: new Date(0), a: { b: { apiKey: 'x', password: 1234 } }, self: {} };
  fields.self = fields;
  expect(redactor.hideIn(fields)).toEqual({
    key: '2025-01-01',
    at: '1970-01-01T00:00:00.000Z',
    a: { b: { apiKey: '[hidden]', password: '[hidden]' } },
    self: '[circular]',
  });
});
