import { once } from 'node:events';
import { createReadStream, existsSync } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { DuckDBConnection } from '@duckdb/node-api';
import { bigQueryTable, monthly, pipeline } from 'tidemark';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { nycTaxi, trips } from '../../dist/examples/taxi.js';
import { clientFor, startBigQuery } from '../support/bigquery.js';
import { readParquet } from '../support/files.js';
import { openProject, startProject, type TestProject } from '../support/project.js';
import { openS3 } from '../support/s3.js';

const FOLDER = fileURLToPath(new URL('../../../shared/data/tlc', import.meta.url));
const isSkipped = !existsSync(FOLDER) && !process.env.CI;
if (isSkipped) console.warn(`Skipping the tests on TLC's trip files: there is no folder ${FOLDER}.`);

const FIGURES = {
  '2020-03': { rows: 223496, outside: 22, cents: 373585610, unknownPassengers: 47209 },
  '2023-01': { rows: 68211, outside: 4, cents: 148627522, unknownPassengers: 4324 },
  '2023-02': { rows: 64809, outside: 26, cents: 141831750, unknownPassengers: 4821 },
  '2023-03': { rows: 72044, outside: 9, cents: 160602718, unknownPassengers: 4537 },
  '2023-05': { rows: 69174, outside: 6, cents: 164788016, unknownPassengers: 4732 },
  '2023-06': { rows: 65550, outside: 12, cents: 160798919, unknownPassengers: 5191 },
  '2025-11': { rows: 46912, outside: 21, cents: 118186470, unknownPassengers: 5569 },
};
const JANUARY = 'green_tripdata_2023-01.parquet';

// Set for good, so that not even a stray retry asks TLC itself.
process.env.TLC_SOURCE = FOLDER;
afterEach(() => void vi.unstubAllEnvs());

test('one setting switches the example to BigQuery', async () => {
  vi.stubEnv('TAXI_BIGQUERY_DATASET', 'acme.data');
  const switched = await import('../../examples/taxi.js');
  expect(switched.trips).toMatchObject({ name: 'bigquery:acme.data.taxi_trips', columns: trips.columns });
});

describe.skipIf(isSkipped)("on TLC's files", () => {
  let project: TestProject;
  let scratch: string;
  beforeAll(async () => {
    project = await openProject([nycTaxi]);
    scratch = await mkdtemp(join(tmpdir(), 'tidemark-taxi-'));
  });
  afterAll(() => Promise.all([project.close(), rm(scratch, { recursive: true })]));

  async function figures() {
    const months = await project.query(
      `select to_char(month, 'YYYY-MM') as key, json_build_object(
         'rows', count(*), 'outside', count(*) filter (where date_trunc('month', pickup_at) <> month),
         'cents', sum(total_amount) * 100, 'unknownPassengers', count(*) - count(passenger_count)) as figures
       from taxi_trips group by month`,
    );
    return Object.fromEntries(months.map(({ key, figures }) => [key, figures]));
  }

  test('loads the default months from a folder, each under its own month', async () => {
    expect(await project.load(nycTaxi)).toMatchObject({ state: 'done', done: 3 });
    const { '2023-01': january, '2023-02': february, '2023-03': march } = FIGURES;
    expect(await figures()).toEqual({ '2023-01': january, '2023-02': february, '2023-03': march });
  });

  test('loads the others over HTTP, and says which month is not there', async () => {
    const server = createServer(({ url }, response) => {
      const path = join(FOLDER, basename(url!));
      if (existsSync(path)) createReadStream(path).pipe(response);
      else response.writeHead(403).end();
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    vi.stubEnv('TLC_SOURCE', `http://127.0.0.1:${(server.address() as AddressInfo).port}/trip-data/`);

    expect(await project.load(nycTaxi, '2020-03', '2023-04', '2023-05', '2023-06', '2025-11')).toMatchObject({
      failed: [{ key: '2023-04', error: expect.stringContaining("answered 403: it isn't published yet") }],
    });
    expect(await figures()).toEqual(FIGURES);
    expect(await project.query('select sum(cbd_congestion_fee) from taxi_trips')).toEqual([
      { sum: '3044.25' },
    ]);
    expect(JSON.stringify(project.logs)).not.toContain('Passing over');
  });

  test('overlapping backfills leave one copy of the month that they share', async () => {
    const backfills = await Promise.all([
      project.backfill(nycTaxi, { from: '2023-01', to: '2023-02', rerun: true }),
      project.backfill(nycTaxi, { from: '2023-02', to: '2023-03', rerun: true }),
    ]);
    for (const backfill of backfills)
      expect(await backfill.result()).toMatchObject({ state: 'done', done: 2 });
    expect(await figures()).toEqual(FIGURES);
  });

  const rewrite = (select: string) => async (path: string) => {
    const duck = await DuckDBConnection.create();
    await duck.run(`create view trips as from read_parquet('${join(FOLDER, JANUARY)}')`);
    await duck.run(`copy (${select}) to '${path}'`);
  };

  test.each([
    [
      'a bad value at row 30,000',
      rewrite(
        'select * replace (if(row_number() over () = 30000, 1.5, passenger_count) as passenger_count) from trips',
      ),
      /row 30000, column 'passenger_count'/,
    ],
    ['no rows', rewrite('from trips limit 0'), /would erase the 68,211 rows stored/],
    [
      'a truncated file',
      async (path: string) => writeFile(path, (await readFile(join(FOLDER, JANUARY))).subarray(0, 500_000)),
      /isn't a whole Parquet file/,
    ],
  ])('readers see the old rows during and after a reload with %s', async (_, write, error) => {
    await write(join(scratch, JANUARY));
    vi.stubEnv('TLC_SOURCE', scratch);
    let isOver = false;
    const reload = project.load(nycTaxi, '2023-01').finally(() => (isOver = true));
    const seen = new Set();
    const look = async () =>
      seen.add((await project.query(`select count(*) from taxi_trips where month = '2023-01-01'`))[0]!.count);
    while (!isOver) await look();
    await look();
    expect(await reload).toMatchObject({
      state: 'failed',
      failed: [{ error: expect.stringMatching(error) }],
    });
    expect([...seen]).toEqual(['68211']);
  });

  async function expectInLake(location: string, read: (path: string) => Promise<Buffer>) {
    vi.stubEnv('TAXI_LAKE', location);
    vi.resetModules();
    const { nycTaxi: toLake } = await import('../../examples/taxi.js');
    const other = await startProject([toLake]);
    expect(await other.load(toLake, '2023-01', '2025-11')).toMatchObject({ state: 'done', done: 2 });
    for (const month of ['2023-01', '2025-11'] as const) {
      const rows = await readParquet(await read(`month=${month}-01/data.parquet`), ['total_amount']);
      const cents = rows.reduce((sum, row) => sum + Math.round(row.total_amount * 100), 0);
      expect(FIGURES[month]).toMatchObject({ rows: rows.length, cents });
    }
  }

  test('one setting sends the months to a folder, where they read back to the cent', async () => {
    await expectInLake(join(scratch, 'lake'), (path) => readFile(join(scratch, 'lake', path)));
  });

  test('or to a bucket', async () => {
    const s3 = await openS3();
    onTestFinished(() => s3.close());
    await expectInLake('s3://lake/trips', (path) => s3.get(`trips/${path}`));
  });

  test('a month reaches BigQuery in one job, even if the answer is lost', async () => {
    const google = await startBigQuery();
    onTestFinished(() => google.close());
    const columns = Object.fromEntries(trips.columns.map(({ name, type }) => [name, `${type}?`]));
    const target = bigQueryTable('data.trips', {
      partitionColumn: 'month',
      columns,
      client: clientFor(google.url),
    });
    const toBigQuery = pipeline('to_bigquery', {
      partitions: monthly({ since: '2014-01' }),
      retry: { delay: '1s' },
    }).replace(target, async (context) => ((await nycTaxi.steps[0]!.work(context)) as { rows: never }).rows);
    google.faults.push('lose the answer');
    const other = await startProject([toBigQuery]);
    expect(await other.load(toBigQuery, '2025-11')).toMatchObject({ state: 'done' });
    const { rows } = google.tables.get('trips')!;
    const cents = rows.reduce((sum, row) => sum + Math.round(Number(row.total_amount) * 100), 0);
    expect(FIGURES['2025-11']).toMatchObject({ rows: rows.length, cents });
    expect(google.jobs.size).toBe(1);
  });
});
