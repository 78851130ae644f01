import { daily, defineConfig, PermanentError, pipeline, sql, table, type Alert } from 'tidemark';
import { expect, test } from 'vitest';
import { amountsTable, days } from '../support/pipelines.js';
import { daysAgo, startProject } from '../support/project.js';
import { RARE, tick } from '../support/ticks.js';

const partitions = daily({ since: '2025-01-01' });
const byAccount = (name: string) =>
  table(name, { partitionColumn: 'day', columns: { account: 'text', amount: 'integer' } });

function spend(account, pull: (context: { member: string }) => unknown = () => 1, options = {}) {
  return pipeline('spend', {
    partitions,
    each: { account },
    concurrency: 4,
    retry: { retries: 0 },
    ...options,
  })
    .step('pull', pull)
    .replace(byAccount('spend'), ({ results, span }) =>
      span.partitions.map(({ key }) => ({ day: key, amount: results.pull })),
    );
}

const totalOf = (upstream) =>
  pipeline('total', { partitions, after: [upstream] }).replace(amountsTable('total'), ({ partition }) =>
    sql('select sum(amount)::integer as amount from spend where day = $1', [partition.key]),
  );

test("members take turns, and each one's name stays text", async () => {
  const names = ['a/b, "c"', "o'neil 100%", '東京'];
  const loader = spend(names, undefined, { batch: 2 });
  const project = await startProject([loader]);
  const plan = await project.tidemark.plan(loader, days(3));
  expect(plan.spans.map(({ member }) => member)).toEqual([...names, ...names]);
  expect(await (await project.tidemark.start(plan)).result()).toMatchObject({ state: 'done', total: 9 });
  expect(
    await project.query('select account, count(*)::int from spend group by 1 order by account collate "C"'),
  ).toEqual(names.map((account) => ({ account, count: 3 })));

  const select = async (request) =>
    (await project.tidemark.planTrigger(loader, request)).run.map(({ member }) => member);
  expect(await select({ keys: [`2025-01-01/${encodeURIComponent(names[0])}`] })).toEqual([names[0]]);
  expect(await select({ keys: ['2025-01-01'], only: [names[1]] })).toEqual([names[1]]);
  await expect(select({ only: ['oneil 100%'] })).rejects.toThrow(`Did you mean '${names[1]}'?`);
  expect((await project.tidemark.history(loader, { key: '2025-01-03/東京' })).runs).toMatchObject([
    { key: '2025-01-03', member: '東京' },
  ]);
});

test('a member that is locked out fails unrun past maxFailures, and the others go on', async () => {
  let refusals = 0;
  const loader = spend(
    ['acme', 'globex'],
    ({ member }) => (member === 'acme' ? Promise.reject(new PermanentError(`403 no. ${++refusals}`)) : 1),
    { concurrency: 1 },
  );
  const project = await startProject([loader]);
  const result = await (await project.backfill(loader, { ...days(6), maxFailures: 2 })).result();

  expect(result).toMatchObject({ state: 'failed', done: 6, pausedItself: null });
  expect(refusals).toBe(2);
  expect(result.failed.map(({ member }) => member)).toEqual(Array(6).fill('acme'));
  expect(result.failed.at(-1)!.error).toContain('Not run, since 2 failed in a row');
});

test('a member that waits for its retry holds up no other', async () => {
  let tries = 0;
  const loader = spend(
    ['acme', 'globex'],
    ({ member }) => (member === 'acme' ? Promise.reject(new Error(`500 no. ${++tries}`)) : 1),
    {
      concurrency: 1,
      retry: { retries: 1, delay: '1h' },
    },
  );
  const project = await startProject([loader]);
  const backfill = await project.backfill(loader, days(5));
  await expect
    .poll(() => backfill.show())
    .toMatchObject({ done: 5, state: 'waiting', active: [{ member: 'acme' }] });
  expect(tries).toBe(1);
});

test('a total waits for every member; a new one starts no history and makes no total stale until it loads', async () => {
  const edition = (members: string[]) => {
    const loader = spend(members);
    return [loader, totalOf(loader)];
  };
  const project = await startProject(edition(['acme', 'globex']));
  await project.load('spend', '2025-01-01/acme');
  expect((await project.tidemark.plan('total', days(1))).skipped).toMatchObject([
    { why: 'upstream is missing: spend 2025-01-01/globex' },
  ]);
  await (await project.backfill('total', { ...days(1), upstream: true })).result();
  expect(await project.query('select amount from total')).toEqual([{ amount: 2 }]);

  const client = await project.connect(edition(['acme', 'initech']));
  expect((await client.deploy()).changes).toEqual([
    'Add to the members of spend: initech',
    'Remove from the members of spend: globex',
  ]);
  expect(await project.states('total', days(1))).toEqual({ '2025-01-01': 'done' });
  expect((await client.status('spend', { ...days(1), only: ['globex'] })).counts.done).toBe(1);

  await (await client.start(await client.plan('spend', { ...days(1), downstream: true }))).result();
  expect(await project.query('select amount from total')).toEqual([{ amount: 3 }]);
});

test('a downstream with the same dimension depends on its own member alone', async () => {
  const values = { acme: 1, globex: 1 };
  const loader = spend(['acme', 'globex'], ({ member }) => values[member]);
  const copy = pipeline('copy', {
    partitions,
    each: { account: ['acme', 'globex'] },
    after: [loader],
  }).replace(byAccount('copy'), ({ member }) => sql('select amount from spend where account = $1', [member]));
  const project = await startProject([loader, copy]);
  await (await project.backfill(loader, { ...days(1), downstream: true })).result();
  values.acme = 2;
  await project.load(loader, '2025-01-01');
  expect((await project.tidemark.status(copy, days(1))).partitions).toMatchObject([
    { member: 'acme', state: 'stale' },
    { member: 'globex', state: 'done' },
  ]);

  const without = pipeline('spend', { partitions }).replace(amountsTable('spend'), () => []);
  await expect((await project.connect([without])).deploy()).rejects.toThrow(
    'each: Cannot change the dimension from account to none',
  );
});

test('a function is asked at each tick, and the last list stays when it finds none', async () => {
  let members = ['acme'];
  const alerts: Alert[] = [];
  const loader = spend(
    async ({ query }) =>
      (await query('select unnest($1::text[]) as name', [members])).map(({ name }) => name),
    undefined,
    { schedule: RARE },
  );
  const project = await startProject(
    defineConfig({ pipelines: [loader], alerts: { notify: (alert) => alerts.push(alert) } }),
  );
  members = ['acme', 'globex'];
  await tick(project, 'spend');
  await project.idle();
  expect(await project.query('select day, account from spend order by 2')).toEqual(
    members.map((account) => ({ day: daysAgo(1), account })),
  );

  members = [];
  await tick(project, 'spend');
  await expect.poll(() => alerts).toMatchObject([{ kind: 'members_failed' }]);
  expect((await project.tidemark.list()).pipelines[0].each).toEqual({
    dimension: 'account',
    members: ['acme', 'globex'],
  });
});
