import { daily, pipeline, sql, table } from 'tidemark';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { days } from '../support/pipelines.js';
import { openProject, type TestProject } from '../support/project.js';

const partitions = daily({ since: '2025-01-01' });
const columns = { id: 'integer', version: 'integer' } as const;
const byId = { by: ['id'], newest: 'version' } as const;

const feed: Record<string, { id: number; version: number }[]> = {
  '2025-01-01': [1, 2].map((id) => ({ id, version: 1 })),
  '2025-01-02': [{ id: 3, version: 1 }],
  '2025-01-03': [{ id: 1, version: 2 }],
};
const tickets = pipeline('tickets', { partitions }).merge(
  table('tickets', { partitionColumn: 'day', columns }),
  ({ partition }) => feed[partition.key],
  byId,
);
const counts = pipeline('counts', { partitions, after: [tickets] }).replace(
  table('counts', { partitionColumn: 'day', columns: { tickets: 'integer' } }),
  ({ partition }) => sql('select count(*) as tickets from tickets where day = $1', [partition.key]),
);

// Every day updates every record, in an order of its own.
const busy = pipeline('busy', {
  partitions,
  batch: 2,
  concurrency: 6,
  each: { account: ['a', 'b'] },
  retry: { retries: 0 },
}).merge(
  table('busy', { partitionColumn: 'day', columns: { account: 'text', ...columns } }),
  ({ span }) =>
    sql(
      `select day::date, id, (id + extract(day from day))::integer % 12 as version
       from generate_series($1::date, $2, '1 day') as day, generate_series(1, 600) as id order by random()`,
      [span.first.key, span.last.key],
    ),
  byId,
);

let project: TestProject;
beforeAll(async () => void (project = await openProject([tickets, counts, busy])));
afterAll(() => project.close());

test('a partition that loses a row stays done and verified, and what is built on it becomes stale', async () => {
  const { tidemark } = project;
  await (await project.backfill(tickets, { ...days(2), downstream: true })).result();
  await project.load(tickets, '2025-01-03');

  expect((await tidemark.status(tickets, days(3))).partitions).toMatchObject(
    Array(3).fill({ state: 'done', rows: 1 }),
  );
  expect(await tidemark.verify(tickets)).toMatchObject({ ok: true, checked: 3 });
  expect(await project.states(counts, days(2))).toEqual({ '2025-01-01': 'stale', '2025-01-02': 'done' });

  await project.load(tickets, '2025-01-01');
  expect((await tidemark.history(tickets, { key: '2025-01-01' })).runs[0]).toMatchObject({
    result: 'unchanged',
  });
  await project.query('update tickets set version = 9 where id = 2');
  expect((await tidemark.verify(tickets)).findings).toMatchObject([{ key: '2025-01-01', kind: 'changed' }]);
});

test('merges at once neither deadlock nor lose the newest row, and each member is verified and adopted apart', async () => {
  const { tidemark } = project;
  expect(await (await project.backfill(busy, days(12))).result()).toMatchObject({ state: 'done', done: 24 });
  expect(
    await project.query('select account, version, count(*)::integer from busy group by 1, 2 order by 1'),
  ).toEqual(['a', 'b'].map((account) => ({ account, version: 11, count: 600 })));
  expect(await tidemark.verify(busy)).toMatchObject({ ok: true, checked: 24 });

  await project.query(
    `delete from _tidemark.ledger where (pipeline, member, key) = ('busy', 'b', '2025-01-05')`,
  );
  expect((await tidemark.verify(busy)).findings).toMatchObject([
    { key: '2025-01-05', member: 'b', kind: 'unrecorded' },
  ]);
  expect(await tidemark.verify(busy, { only: ['a'] })).toMatchObject({ ok: true, checked: 12 });
  expect(await tidemark.adopt(busy, { keys: ['2025-01-05'] })).toMatchObject({
    partitions: [{ key: '2025-01-05', member: 'b' }],
    skipped: [{ key: '2025-01-05', member: 'a', why: 'done' }],
  });
  await project.load(busy, '2025-01-17');
  expect(await tidemark.verify(busy, days(12))).toMatchObject({ ok: true });
});
