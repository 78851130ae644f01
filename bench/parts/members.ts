import { run } from '../../src/local/programs.js';
import { count, medianOf, seconds, type Figure } from '../figure.js';
import type { Usage } from '../report-usage.js';
import { PREVIOUS, type Settings } from '../settings.js';
import { built, withStack, type Stack } from '../stack.js';
import { adoptHours, HOURS, timeCommands, usualSeconds } from './commands.js';

const MEMBERS = 1000;
const YEAR = ['accounts', '--from', '2025-01-01', '--to', '2025-12-31'];
const CONFIG = 'bench/members.config.ts';

interface Cost {
  seconds: number;
  peakMb: number;
}

async function costOf({ postgres, temporal }: Stack, args: string[]): Promise<Cost> {
  const env = {
    ...process.env,
    DATABASE_URL: postgres.url,
    TEMPORAL_ADDRESS: temporal.address,
    TIDEMARK_CONFIG: built(`../../${CONFIG}`),
  };
  const command = ['--import', built('report-usage.js'), built('../src/cli/bin.js'), ...args];
  let stderr = '';
  const time = await seconds(
    async () => ({ stderr } = await run(process.execPath, command, { env, maxBuffer: 2 ** 28 })),
  );
  return { seconds: time, peakMb: (JSON.parse(stderr.split('\n').at(-1)!) as Usage).peakMb };
}

/** `plan` and `status` on a year of a thousand members, beside 100,000 partitions with none. */
export async function memberFigures({ size, rounds }: Settings): Promise<Figure[]> {
  const [members, hours] = [size(MEMBERS), size(HOURS)];
  const plain = await timeCommands(hours, PREVIOUS);
  const name = `${count(hours)} partitions${PREVIOUS ? ', previous release' : ''}`;
  process.env.BENCH_MEMBERS = String(members);

  async function measure(stack: Stack): Promise<Figure[]> {
    await stack.query(
      `insert into accounts (day, account, amount)
       select date '2025-01-01' + day, 'account-' || member, 1
       from generate_series(0, 364) day, generate_series(0, $1 - 1) member`,
      [members],
    );
    await stack.query('create index on accounts (account)');
    await stack.cli('adopt', ...YEAR);
    await stack.query('vacuum analyze');

    // A full ledger and a plan that lists all of it are the most that these commands can have to do.
    const figures: Figure[] = [];
    for (const command of ['plan', 'status'] as const) {
      const costs: Cost[] = [];
      while (costs.length < rounds)
        costs.push(await costOf(stack, [command, ...YEAR, ...(command === 'plan' ? ['--rerun'] : [])]));
      const work = `\`${command}\` of ${count(members)} members × 365 days`;
      figures.push(
        {
          work,
          unit: 's',
          ours: medianOf(costs, 'seconds'),
          baseline: { name, value: plain[command] },
          atMost: 4,
        },
        { work: 'Its memory', unit: 'MB', ours: medianOf(costs, 'peakMb'), atMost: 500 },
      );
    }
    return [...figures, await chainFigure(stack)];
  }

  async function chainFigure(stack: Stack): Promise<Figure> {
    const range = await adoptHours(stack, 'chain', hours);
    return {
      work: `\`status\` of ${count(hours)} partitions with \`afterPrevious\``,
      unit: 's',
      ours: await usualSeconds(stack, 'status', 'chain', ...range),
      baseline: { name, value: plain.status },
      atMost: 2,
    };
  }
  return withStack(measure, undefined, CONFIG);
}
