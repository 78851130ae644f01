// What happens to attempts that are late, lost or overtaken, with the test in the workers' place.
import { expect, onTestFinished, test } from 'vitest';
import { Database } from '../../dist/src/store/database.js';
import { claimRun, recordLoad, Superseded } from '../../dist/src/store/attempts.js';
import { startProject } from '../support/project.js';
import { amounts, days } from '../support/pipelines.js';

const loader = amounts(() => 1);

async function withoutWorkers() {
  const project = await startProject([loader], { workers: 0 });
  const db = new Database(project.db.url, 2);
  onTestFinished(() => db.close());
  const claimAt = async (scheduledAt: number) => {
    const [{ workflow }] = await project.query<{ workflow: string }>(
      'select workflow from _tidemark.runs where id = 1',
    );
    return claimRun(db, { run: 1, workflow, pipeline: loader, scheduledAt, lease: 20_000 });
  };
  return { project, db, claimAt };
}

test('a write that goes on after its transaction was given up changes nothing', async () => {
  const { project, db } = await withoutWorkers();
  let straggler;
  const givenUp = db.transaction(async (session) => {
    straggler = session
      .plainQuery('delete from amounts')
      .then(() => session.plainQuery(`insert into amounts values ('2025-01-01', 1)`))
      .catch((error) => error.message);
    throw new Error('Timed out');
  });

  await expect(givenUp).rejects.toThrow('Timed out');
  expect(await straggler).toBe('The database session has ended');
  expect(await project.query('table amounts')).toEqual([]);
});

test('a late attempt cannot start a run whose workflow has been told to wait', async () => {
  const { project, claimAt } = await withoutWorkers();
  const backfill = await project.backfill(loader, days(1));
  await backfill.pause();
  expect(await claimAt(2000)).toMatchObject({ state: 'waiting' });
  await backfill.resume();

  await expect(claimAt(1000)).rejects.toThrow(Superseded);
  expect(await claimAt(3000)).toMatchObject({ state: 'running' });
});

test('a run that keeps killing its worker fails, even if it waits in between', async () => {
  const { project, db, claimAt } = await withoutWorkers();
  await project.backfill(loader, days(1));
  let time = 0;
  const claim = async (steering: string) => {
    await db.query('update _tidemark.backfills set state = $1', [steering]);
    await db.query(`update _tidemark.attempts set lease_until = now() where lease_until is not null`);
    return claimAt(++time);
  };

  for (let lost = 1; lost < 10; lost++) {
    expect(await claim('active')).toMatchObject({ state: 'running' });
    expect(await claim('paused')).toMatchObject({ state: 'waiting' });
  }
  await claim('active');
  expect(await claim('active')).toMatchObject({
    state: 'failed',
    error: expect.stringContaining('10 times'),
  });
});

test('a backfill that was cancelled between two runs is told to start no more', async () => {
  const { project, claimAt } = await withoutWorkers();
  await (await project.backfill(loader, days(2))).cancel();
  expect(await claimAt(1)).toMatchObject({ state: 'cancelled', halt: true });
});

test('the fence refuses the load of an attempt that has been overtaken', async () => {
  const { project, db, claimAt } = await withoutWorkers();
  await project.backfill(loader, days(1));
  for (const time of [1, 2]) await claimAt(time);
  const report = { run: 1, attempt: 1, requests: 0, spent: {}, workedMs: 0 };
  const outcome = {
    key: '2025-01-01',
    entries: [{ target: '' }],
    result: 'loaded',
    inputs: {},
    wasOpen: false,
  };
  const load = { version: 1, params: '{}', outcomes: [outcome] };

  await expect(recordLoad(db, report, load)).rejects.toThrow(Superseded);
  expect(await project.query('table _tidemark.ledger')).toEqual([]);
});
