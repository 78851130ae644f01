import { HOUR } from '../src/core/time/duration.js';
import { iso } from '../src/core/text.js';
import { median, seconds, type Figure } from './figure.js';
import type { Peer } from './peers.js';
import { withStack } from './stack.js';

const PARTITIONS = 100_000;
const FIRST = Date.UTC(2014, 0);
const RANGE = ['--from', iso(FIRST).slice(0, 13), '--to', iso(FIRST + (PARTITIONS - 1) * HOUR).slice(0, 13)];

export function commandFigures(airflow: Peer | undefined): Promise<Figure[]> {
  return withStack(async ({ cli, query }) => {
    // A full ledger and a plan that lists all of it are the most that these commands can have to do.
    await query(
      `insert into hours select $1::timestamptz + n * interval '1 hour', 1 from generate_series(0, $2 - 1) n`,
      [iso(FIRST), PARTITIONS],
    );
    await cli('adopt', 'hours', ...RANGE);
    await query('vacuum analyze');

    const figure = async (work: string, atMost: number, args: string[]): Promise<Figure> => {
      const times: number[] = [];
      while (times.length < 5) times.push(await seconds(() => cli(...args)));
      const against = airflow && {
        baseline: { name: `${airflow.name} list`, value: airflow.list_command_seconds },
        atMost,
      };
      return { work, unit: 's', ours: median(times), ...against };
    };
    return [
      await figure('`plan` of 100,000 partitions', 1 / 3, ['plan', 'hours', ...RANGE, '--rerun']),
      await figure('`status` of 100,000 partitions', 1 / 3, ['status', 'hours', ...RANGE]),
      await figure('`--help`', 1 / 10, ['--help']),
    ];
  });
}
