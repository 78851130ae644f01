import { join } from 'node:path';
import { duck } from '../duck.js';
import { count, seconds, type Figure } from '../figure.js';
import type { Settings } from '../settings.js';
import { withStack, type Stack } from '../stack.js';
import { selectTrips, TRIP_COLUMNS } from '../trip-columns.js';
import { LARGE_MONTH, loadMonth, MONTH, ROWS, SMALL_MONTH, SMALL_ROWS } from '../trips.js';
import { peakMemory } from '../usage.js';

const PIPELINE = 'csv_trips';
const MANY_MONTH = '2024-04';
const FILES = 1000;

/** The pipeline reads every file below its month's folder. */
async function saveCsv({ directory }: Stack, month: string, rows: number, files = 1): Promise<string> {
  const folder = join(directory, month);
  await duck(
    `copy (select *, (row_number() over () - 1) * ${files} // ${rows} as part from (${selectTrips(rows)}))
     to '${folder}' (format csv, compression gzip, partition_by part)`,
  );
  return folder;
}

async function gunzipIntoPsql({ psql, query }: Stack, folder: string): Promise<number> {
  await query(`create table baseline (like ${PIPELINE} including all)`);
  await query(`alter table baseline alter month set default '${MONTH}-01'`);
  await query('checkpoint');
  const columns = Object.keys(TRIP_COLUMNS).join(', ');
  const time = await seconds(() =>
    psql(`\\copy baseline (${columns}) from program 'gunzip -c ${folder}/*/*.csv.gz' csv header`),
  );
  await query('drop table baseline');
  return time;
}

export function fileFigures({ size, withTenfold }: Settings): Promise<Figure[]> {
  const rows = size(ROWS);
  return withStack(async (stack) => {
    await saveCsv(stack, SMALL_MONTH, SMALL_ROWS);
    const folder = await saveCsv(stack, MONTH, rows);
    await saveCsv(stack, MANY_MONTH, rows, FILES);
    const pids = [(await stack.startWorker()).process.pid!];
    await loadMonth(stack, PIPELINE, SMALL_MONTH, SMALL_ROWS);
    const piped = await gunzipIntoPsql(stack, folder);

    let one = 0;
    const memory = await peakMemory(pids, async () => (one = await loadMonth(stack, PIPELINE, MONTH, rows)));
    const many = await loadMonth(stack, PIPELINE, MANY_MONTH, rows);
    const figures: Figure[] = [
      {
        work: `${count(rows)} rows of gzipped CSV`,
        unit: 'rows/s',
        ours: rows / one,
        baseline: { name: 'gunzip into psql \\copy', value: rows / piped },
        atLeast: 0.7,
      },
      { work: 'Its worker memory', unit: 'MB', ours: memory.sum, atMost: 450 },
      {
        work: `The same rows in ${count(FILES)} files`,
        unit: 's',
        ours: many,
        baseline: { name: 'One file', value: one },
        atMost: 2,
      },
    ];
    if (withTenfold) {
      await saveCsv(stack, LARGE_MONTH, 10 * rows);
      const large = await peakMemory(pids, () => loadMonth(stack, PIPELINE, LARGE_MONTH, 10 * rows));
      figures.push({
        work: `${count(10 * rows)} rows of gzipped CSV: worker memory`,
        unit: 'MB',
        ours: large.sum,
        baseline: { name: `${count(rows)} rows`, value: memory.sum },
        atMost: 1.1,
      });
    }
    return figures;
  });
}
