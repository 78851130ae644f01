import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { DAY } from '../src/core/time/duration.js';
import type { BackfillSummary } from '../src/core/api/reports.js';
import { iso } from '../src/core/text.js';
import { median, seconds, type Figure } from './figure.js';
import type { Peer } from './peers.js';
import { built, withStack, type Stack } from './stack.js';
import { peakMemory } from './usage.js';

export const DAYS = 546;
export const CONCURRENCY = 8;
const LAST_DAY = Date.UTC(2026, 5, 30);

/** Lets a new worker's start-up pass, as the peers' harness does. */
const SETTLE_MS = 3000;

interface Run {
  /** From launching the command to its exit, as the peers are timed. */
  command: number;
  /** From storing the plan to the workflow's end, as bare Temporal is timed. */
  engine: number;
  workerMemory: number;
  totalMemory: number;
  longestHistory: number;
}

async function withClient<T>({ temporal }: Stack, work: (client: Client) => Promise<T>): Promise<T> {
  const connection = await Connection.connect({ address: temporal.address });
  return work(new Client({ connection })).finally(() => connection.close());
}

function ourBackfill(days: number): Promise<Run> {
  return withStack(async (stack) => {
    const worker = await stack.startWorker();
    await sleep(SETTLE_MS);
    const [from, to] = [LAST_DAY - (days - 1) * DAY, LAST_DAY].map((day) => iso(day).slice(0, 10));
    let [output, command] = ['', 0];
    const memory = await peakMemory([worker.process.pid!, stack.temporal.pid()], async () => {
      command = await seconds(
        async () =>
          (output = await stack.cli('backfill', 'days', '--from', from!, '--to', to!, '--yes', '--json')),
      );
    });

    const [loaded] = await stack.query<{ rows: number; days: number }>(
      `select count(*) as rows, count(distinct day) as days from snapshot where payload ->> 'day' = day::text`,
    );
    if (loaded!.rows !== days || loaded!.days !== days)
      throw new Error(`Expected one row a day, got ${JSON.stringify(loaded)}`);
    const { createdAt, endedAt, workflowId } = JSON.parse(output) as BackfillSummary;
    const longestHistory = await withClient(stack, async ({ workflow }) => {
      let longest = (await workflow.getHandle(workflowId).describe()).historyLength;
      for await (const { historyLength } of workflow.list({ query: `WorkflowType = 'backfill'` }))
        longest = Math.max(longest, historyLength);
      return longest;
    });
    const engine = (Date.parse(endedAt!) - Date.parse(createdAt)) / 1000;
    return { command, engine, workerMemory: memory.each[0]!, totalMemory: memory.sum, longestHistory };
  });
}

function bareBackfill(): Promise<number> {
  return withStack(async (stack) => {
    await once(stack.startNode(built('bare/worker.js')).process, 'message');
    await sleep(SETTLE_MS);
    return withClient(stack, ({ workflow }) =>
      seconds(() =>
        workflow.execute('allDays', { workflowId: 'bare', taskQueue: 'bare', args: [DAYS, CONCURRENCY] }),
      ),
    );
  });
}

export async function backfillFigures(
  rounds: number,
  withScale: boolean,
  peers: { airflow?: Peer; prefect?: Peer },
): Promise<Figure[]> {
  const runs: Run[] = [];
  const bare: number[] = [];
  // In turns, so that a slow spell of the machine hits both.
  for (let round = 0; round < rounds; round++) {
    runs.push(await ourBackfill(DAYS));
    bare.push(await bareBackfill());
  }
  const usual = (field: keyof Run): number => median(runs.map((run) => run[field]));
  const rate = { work: `${DAYS} days, pull then write`, unit: 'days/s', ours: DAYS / usual('command') };
  const beside = (peer: Peer | undefined, atLeast: number): Figure[] =>
    peer ? [{ ...rate, baseline: { name: peer.name, value: peer.days_per_second }, atLeast }] : [];
  const memory = { work: 'Its peak memory, Temporal and worker', unit: 'MB', ours: usual('totalMemory') };

  const figures: Figure[] = [
    ...(peers.airflow ? beside(peers.airflow, 14) : [rate]),
    ...beside(peers.prefect, 4),
    {
      work: 'The same, in the engine',
      unit: 's',
      ours: usual('engine'),
      baseline: { name: 'Bare Temporal', value: median(bare) },
      atMost: 1.3,
    },
    { ...memory, atMost: 600 },
    ...(peers.airflow
      ? [{ ...memory, baseline: { name: peers.airflow.name, value: peers.airflow.peak_pss_mb } }]
      : []),
  ];
  if (!withScale) return figures;

  const days = 10 * DAYS;
  const long = await ourBackfill(days);
  const name = `${DAYS} days`;
  return [
    ...figures,
    {
      ...{ work: `${days} days: time for each`, unit: 'ms', ours: (long.engine * 1000) / days, atMost: 1.2 },
      baseline: { name, value: (usual('engine') * 1000) / DAYS },
    },
    {
      work: `${days} days: worker memory`,
      unit: 'MB',
      ours: long.workerMemory,
      baseline: { name, value: usual('workerMemory') },
      atMost: 1.2,
    },
    { work: `${days} days: longest history`, unit: 'events', ours: long.longestHistory, atMost: 10_000 },
  ];
}
