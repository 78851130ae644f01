import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { adSpend } from '../../dist/examples/ad-spend.js';
import { clientSpend } from '../../dist/examples/client-spend.js';
import { seededSpend } from '../../dist/examples/sandbox/data.js';
import { startSandbox, type Sandbox } from '../../dist/examples/sandbox/server.js';
import { days } from '../support/pipelines.js';
import { openProject, type TestProject } from '../support/project.js';

let sandbox: Sandbox;
let project: TestProject;

beforeAll(async () => {
  sandbox = await startSandbox({ limit: 1, per: 1, lockedOut: ['client-7'] });
  vi.stubEnv('REPORTS_API_URL', sandbox.url);
  project = await openProject([adSpend, clientSpend]);
});

afterAll(async () => {
  await project?.close();
  await sandbox.close();
});

const spendOf = (account: string, count: number) =>
  Array.from({ length: count }, (_, index) => seededSpend(account, days(1, index + 1).from)).flat();

test('a quarter of a report takes three requests, and each row lands in its own day', async () => {
  const result = await (await project.backfill(adSpend, days(90))).result();
  expect(result).toMatchObject({ state: 'done', done: 90, requests: 3 });
  expect(await project.query('select day, campaign, clicks, cents::int from ad_spend order by 1, 2')).toEqual(
    spendOf('house', 90),
  );
});

test('forty accounts take a request each, and one that is locked out fails alone', async () => {
  const result = await (await project.backfill(clientSpend, days(2))).result();
  expect(result).toMatchObject({ state: 'failed', done: 78, requests: 40 });
  expect(result.failed).toMatchObject(
    Array(2).fill({ member: 'client-7', error: expect.stringContaining('locked out') }),
  );
  expect(await project.query('select distinct account from client_spend')).toHaveLength(39);
  expect(
    await project.query(
      `select day, campaign, clicks, cents::int from client_spend where account = 'client-40' order by 1, 2`,
    ),
  ).toEqual(spendOf('client-40', 2));
});
