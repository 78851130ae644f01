import { daily, pipeline, table } from 'tidemark';
import { runPartition } from 'tidemark/testing';
import { expect, test } from 'vitest';

const partitions = daily({ since: '2025-01-01', open: true });
const spend = table('spend', { partitionColumn: 'day', columns: { account: 'text', open: 'boolean' } });
const ads = pipeline('ads', { partitions, batch: 3, each: { account: ['acme', 'a/b'] } }).replace(
  spend,
  ({ span }) => [
    ...span.partitions.map(({ key, open }) => ({ day: key, open })),
    { day: span.end, open: false },
  ],
  { outside: 'drop' },
);

test('it runs a span of one member, whose last partition may be open', async () => {
  const { rows, logs } = await runPartition(ads, '2025-01-01/a%2Fb', { to: '2025-01-02', open: true });
  expect(rows).toEqual([
    { day: '2025-01-01', account: 'a/b', open: false },
    { day: '2025-01-02', account: 'a/b', open: true },
  ]);
  expect(logs).toMatchObject([{ fields: { dropped: 1 } }]);
  expect((await runPartition(ads, '2999-01-01', { member: 'acme' })).rows).toMatchObject([{ open: true }]);
});

test.each([
  [{}, /runs for each account. Name the member/],
  [{ member: 'acne' }, /Did you mean 'acme'/],
  [{ member: 'acme', to: '2025-01-04' }, /at most 3 partitions, got 4/],
])('it refuses %j', async (options, message) => {
  await expect(runPartition(ads, '2025-01-01', options)).rejects.toThrow(message);
});

test('it merges as into an empty table', async () => {
  const tickets = table('tickets', {
    partitionColumn: 'day',
    columns: { id: 'integer', version: 'numeric', note: 'text' },
    key: ['id'],
  });
  const run = (...rows: [day: number, version: number, note: string][]) =>
    runPartition(
      pipeline('tickets', { partitions, batch: 2 }).merge(
        tickets,
        () => rows.map(([day, version, note]) => ({ day: `2025-01-0${day}`, id: 1, version, note })),
        { by: ['id'], newest: 'version' },
      ),
      '2025-01-01',
      { to: '2025-01-02' },
    );
  expect((await run([2, 10, 'kept'], [1, 10, 'tied'], [2, 9, 'older'])).rows).toMatchObject([
    { note: 'kept' },
  ]);
  await expect(run([1, 1, 'one'], [1, 1, 'other'])).rejects.toThrow(
    /same id and version are equal failed for 2025-01-01/,
  );
});
