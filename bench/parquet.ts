import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import type { BackfillSummary } from '../src/core/api/reports.js';
import type { Child } from '../src/local/child.js';
import { run } from '../src/local/programs.js';
import { seconds, type Figure } from './figure.js';
import { withStack, type Stack } from './stack.js';
import { selectTrips } from './trips.js';
import { peakMemory } from './usage.js';

const ROWS = 3_000_000;
const RELOADS = 5;
/** As Arrow and Spark write them. A reader holds a whole page of each column, and DuckDB's own reach 100 MB. */
const PAGE_BYTES = 2 ** 20;
const [SMALL_MONTH, MONTH, LARGE_MONTH] = ['2024-02', '2024-01', '2024-03'];

async function duck(statement: string): Promise<void> {
  const instance = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  const connection = await instance.connect();
  await connection.run(statement);
  connection.closeSync();
  instance.closeSync();
}

/** Row groups have `ROWS` rows, so the usual file has just one. */
function generate({ directory }: Stack, month: string, rows: number): Promise<void> {
  return duck(
    `copy (${selectTrips(rows)}) to '${join(directory, month)}.parquet' (row_group_size ${ROWS + 2048}, data_page_size_limit ${PAGE_BYTES})`,
  );
}

/** Seconds from storing the request to the end of its workflow. */
async function load({ cli, query }: Stack, month: string, rows: number): Promise<number> {
  await query('checkpoint');
  const { createdAt, endedAt } = JSON.parse(
    await cli('trigger', 'trips', month, '--json'),
  ) as BackfillSummary;
  const [loaded] = await query<{ count: number }>('select count(*) from trips where month = $1', [
    `${month}-01`,
  ]);
  if (loaded!.count !== rows) throw new Error(`Expected ${rows} rows for ${month}, got ${loaded!.count}`);
  return (Date.parse(endedAt!) - Date.parse(createdAt)) / 1000;
}

async function psqlCopy({ directory, postgres, query }: Stack): Promise<number> {
  const csv = join(directory, 'ready.csv');
  await duck(
    `copy (select date '${MONTH}-01', * from '${join(directory, MONTH)}.parquet') to '${csv}' (header false)`,
  );
  await query('create table baseline (like trips including all)');
  await query('checkpoint');
  const [server] = await query<{ setting: string }>(`select setting from pg_config where name = 'BINDIR'`);
  const psql = join(server!.setting, 'psql');
  const time = await seconds(() => run(psql, [postgres.url, '-Xc', `\\copy baseline from '${csv}' csv`]));
  await query('drop table baseline');
  return time;
}

async function longestStall({ process: worker }: Child): Promise<number> {
  worker.send('stall');
  return ((await once(worker, 'message')) as [number])[0];
}

/** Reads another month all through `work`, and returns the slowest read in ms. */
async function slowestRead({ query }: Stack, rows: number, work: Promise<unknown>): Promise<number> {
  let [slowest, isOver] = [0, false];
  const ended = work.finally(() => (isOver = true));
  while (!isOver) {
    const time = await seconds(async () => {
      const [seen] = await query<{ count: number }>(
        `select count(*) from trips where month = '${SMALL_MONTH}-01'`,
      );
      if (seen!.count !== rows) throw new Error(`A reader saw ${seen!.count} rows of ${rows}`);
    });
    slowest = Math.max(slowest, time * 1000);
    await Promise.race([sleep(500), ended]);
  }
  return slowest;
}

export function parquetFigures(withScale: boolean): Promise<Figure[]> {
  return withStack(async (stack) => {
    const size = async (): Promise<number> =>
      (await stack.query<{ mb: number }>(`select pg_total_relation_size('trips') / 1048576 as mb`))[0]!.mb;
    await generate(stack, SMALL_MONTH, 1000);
    await generate(stack, MONTH, ROWS);
    const worker = await stack.startWorker();
    const pids = [worker.process.pid!];
    await load(stack, SMALL_MONTH, 1000);
    const copy = await psqlCopy(stack);

    await longestStall(worker);
    let first = 0;
    const memory = await peakMemory(pids, async () => (first = await load(stack, MONTH, ROWS)));
    const firstSize = await size();
    const reloads: number[] = [];
    const reloadAll = async (): Promise<void> => {
      while (reloads.length < RELOADS) reloads.push(await load(stack, MONTH, ROWS));
    };
    const read = await slowestRead(stack, 1000, reloadAll());

    const name = 'First load';
    const figures: Figure[] = [
      {
        work: '3M rows of Parquet',
        unit: 'rows/s',
        ours: ROWS / first,
        baseline: { name: 'psql \\copy', value: ROWS / copy },
        atLeast: 0.8,
      },
      { work: 'Its worker memory', unit: 'MB', ours: memory.sum, atMost: 450 },
      {
        work: `Slowest of ${RELOADS} reloads`,
        unit: 's',
        ours: Math.max(...reloads),
        baseline: { name, value: first },
        atMost: 1.3,
      },
      {
        work: 'The table after them',
        unit: 'MB',
        ours: await size(),
        baseline: { name, value: firstSize },
        atMost: 2.2,
      },
      { work: 'Slowest read of another month meanwhile', unit: 'ms', ours: read },
    ];
    if (withScale) {
      await generate(stack, LARGE_MONTH, 10 * ROWS);
      const large = await peakMemory(pids, () => load(stack, LARGE_MONTH, 10 * ROWS));
      figures.push({ work: '30M rows: worker memory', unit: 'MB', ours: large.sum, atMost: 450 });
    }
    // Heartbeats are two seconds apart.
    return [
      ...figures,
      {
        work: "The worker's longest stall in these loads",
        unit: 'ms',
        ours: await longestStall(worker),
        atMost: 2000,
      },
    ];
  });
}
