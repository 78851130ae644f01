import { cpus, totalmem } from 'node:os';
import { Command, Option } from 'commander';
import { backfillFigures, CONCURRENCY, DAYS } from './backfill.js';
import { commandFigures } from './commands.js';
import { asMarkdown, judge, type Figure } from './figure.js';
import { parquetFigures } from './parquet.js';
import { hasPeers, measurePeer } from './peers.js';
import { quotaFigures } from './quota.js';

const PARTS = ['backfill', 'quota', 'parquet', 'commands'];

const options = new Command('npm run bench --')
  .description('Measures Tidemark beside its baselines. It needs Linux and an idle machine.')
  .addOption(new Option('--only <parts...>', 'run just these').choices(PARTS).default(PARTS))
  .option('--quick', 'one round, with no peers and no tenfold runs')
  .option('--no-peers', 'leave out Airflow and Prefect')
  .option('--json', 'print JSON')
  .parse()
  .opts<{ only: string[]; quick?: boolean; peers: boolean; json?: boolean }>();

const { only, quick = false } = options;
const withPeers = options.peers && !quick && hasPeers;
if (!hasPeers) console.error('No peers: set BENCH_PEERS to the folder that has their run.sh.');

async function part<T>(name: string, isWanted: boolean, measure: () => Promise<T>): Promise<T | undefined> {
  if (!isWanted) return undefined;
  console.error(`Measuring ${name}…`);
  return measure();
}

const airflow = await part(
  'Airflow',
  withPeers && (only.includes('backfill') || only.includes('commands')),
  () => measurePeer('Airflow', DAYS, CONCURRENCY),
);
const prefect = await part('Prefect', withPeers && only.includes('backfill'), () =>
  measurePeer('Prefect', DAYS, CONCURRENCY),
);
const figures: (Figure[] | undefined)[] = [
  await part('backfills', only.includes('backfill'), () =>
    backfillFigures(quick ? 1 : 3, !quick, { airflow, prefect }),
  ),
  await part('a quota', only.includes('quota'), quotaFigures),
  await part('Parquet loads', only.includes('parquet'), () => parquetFigures(!quick)),
  await part('commands', only.includes('commands'), () => commandFigures(airflow)),
];

const verdicts = figures.flatMap((group) => group ?? []).map(judge);
const machine = `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
console.log(
  options.json
    ? JSON.stringify({ machine, figures: verdicts }, null, 2)
    : `${machine}\n\n${asMarkdown(verdicts)}`,
);
