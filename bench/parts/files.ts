import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { duck } from '../duck.js';
import { count, median, seconds, type Figure } from '../figure.js';
import type { Settings } from '../settings.js';
import { withStack, type Stack } from '../stack.js';
import { selectTrips, TRIP_COLUMNS } from '../trip-columns.js';
import { LARGE_MONTH, loadMonth, MONTH, ROWS, SMALL_MONTH, SMALL_ROWS } from '../trips.js';
import { peakMemory } from '../usage.js';

const PIPELINE = 'csv_trips';
const MANY_MONTH = '2024-04';
const FILES = 1000;
const COLUMNS = Object.keys(TRIP_COLUMNS).join(',');

/** Gzipped lines with no header. Gzip files can be joined, so these are packed once and serve every size. */
async function packRows({ directory }: Stack, rows: number): Promise<Buffer> {
  const path = join(directory, 'rows.csv.gz');
  await duck(`copy (${selectTrips(rows)}) to '${path}' (format csv, compression gzip, header false)`);
  return readFile(path);
}

/** The pipeline reads every file in its month's folder. */
async function saveCsv({ directory }: Stack, month: string, file: number, parts: Buffer[]): Promise<void> {
  const path = join(directory, month, `${file}.csv.gz`);
  await mkdir(join(directory, month), { recursive: true });
  await writeFile(path, [gzipSync(`${COLUMNS}\n`), ...parts]);
}

async function gunzipIntoPsql({ directory, psql, query }: Stack): Promise<number> {
  await query(`create table baseline (like ${PIPELINE} including all)`);
  await query(`alter table baseline alter month set default '${MONTH}-01'`);
  await query('checkpoint');
  const time = await seconds(() =>
    psql(
      `\\copy baseline (${COLUMNS}) from program 'gunzip -c ${join(directory, MONTH)}/0.csv.gz' csv header`,
    ),
  );
  await query('drop table baseline');
  return time;
}

export function fileFigures({ size, rounds, withTenfold }: Settings): Promise<Figure[]> {
  const rows = size(ROWS);
  return withStack(async (stack) => {
    await saveCsv(stack, SMALL_MONTH, 0, [await packRows(stack, SMALL_ROWS)]);
    const part = await packRows(stack, rows / FILES);
    const parts = (length: number): Buffer[] => Array.from({ length }, () => part);
    await saveCsv(stack, MONTH, 0, parts(FILES));
    for (let file = 0; file < FILES; file++) await saveCsv(stack, MANY_MONTH, file, [part]);
    const pids = [(await stack.startWorker()).process.pid!];
    await loadMonth(stack, PIPELINE, SMALL_MONTH, SMALL_ROWS);

    const firstLoad = async (month: string, size: number): Promise<number> => {
      await stack.query(`truncate ${PIPELINE}`);
      return loadMonth(stack, PIPELINE, month, size);
    };
    const times = { piped: [] as number[], one: [] as number[] };
    const memory = await peakMemory(pids, async () => {
      for (let round = 0; round < rounds; round++) {
        times.piped.push(await gunzipIntoPsql(stack));
        times.one.push(await firstLoad(MONTH, rows));
      }
    });
    const [piped, one] = [median(times.piped), median(times.one)];
    const many = await firstLoad(MANY_MONTH, rows);
    const figures: Figure[] = [
      {
        work: `${count(rows)} rows of gzipped CSV`,
        unit: 'rows/s',
        ours: rows / one,
        baseline: { name: 'gunzip into psql \\copy', value: rows / piped },
        atLeast: 0.7,
      },
      { work: 'Its worker memory', unit: 'MB', ours: memory, atMost: 450 },
      {
        work: `The same rows in ${count(FILES)} files`,
        unit: 's',
        ours: many,
        baseline: { name: 'One file', value: one },
        atMost: 2,
      },
    ];
    if (withTenfold) {
      await saveCsv(stack, LARGE_MONTH, 0, parts(10 * FILES));
      const large = await peakMemory(pids, () => firstLoad(LARGE_MONTH, 10 * rows));
      figures.push({
        work: `${count(10 * rows)} rows of gzipped CSV: worker memory`,
        unit: 'MB',
        ours: large,
        baseline: { name: `${count(rows)} rows`, value: memory },
        atMost: 1.1,
      });
    }
    return figures;
  });
}
