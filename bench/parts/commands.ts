import { iso } from '../../src/core/text.js';
import { HOUR } from '../../src/core/time/duration.js';
import { count, median, seconds, type Figure } from '../figure.js';
import { measurePeer } from '../peers/harness.js';
import type { Settings } from '../settings.js';
import { withStack, type Stack } from '../stack.js';

export const HOURS = 100_000;
const FIRST = Date.UTC(2014, 0);

export interface CommandTimes {
  plan: number;
  status: number;
  help: number;
}

export async function usualSeconds({ cli }: Stack, ...args: string[]): Promise<number> {
  const times: number[] = [];
  while (times.length < 5) times.push(await seconds(() => cli(...args)));
  return median(times);
}

/** Fills an hourly pipeline's table and ledger, and gives the flags that select all of it. */
export async function adoptHours(stack: Stack, name: string, hours: number): Promise<string[]> {
  const range = ['--from', iso(FIRST).slice(0, 13), '--to', iso(FIRST + (hours - 1) * HOUR).slice(0, 13)];
  await stack.query(
    `insert into ${name} select $1::timestamptz + n * interval '1 hour', 1 from generate_series(0, $2 - 1) n`,
    [iso(FIRST), hours],
  );
  await stack.cli('adopt', name, ...range);
  await stack.query('vacuum analyze');
  return range;
}

/** A full ledger and a plan that lists all of it are the most that these commands can have to do. */
export function timeCommands(hours: number, release?: string): Promise<CommandTimes> {
  return withStack(async (stack) => {
    const range = await adoptHours(stack, 'hours', hours);
    return {
      plan: await usualSeconds(stack, 'plan', 'hours', ...range, '--rerun'),
      status: await usualSeconds(stack, 'status', 'hours', ...range),
      help: await usualSeconds(stack, '--help'),
    };
  }, release);
}

export async function commandFigures(settings: Settings): Promise<Figure[]> {
  const airflow = await measurePeer('Airflow', settings);
  const hours = settings.size(HOURS);
  const { plan, status, help } = await timeCommands(hours);

  function figure(work: string, ours: number, atMost: number): Figure {
    if (!airflow) return { work, unit: 's', ours };
    const baseline = { name: `${airflow.name} list`, value: airflow.list_command_seconds };
    return { work, unit: 's', ours, baseline, atMost };
  }
  return [
    figure(`\`plan\` of ${count(hours)} partitions`, plan, 1 / 3),
    figure(`\`status\` of ${count(hours)} partitions`, status, 1 / 3),
    figure('`--help`', help, 1 / 10),
  ];
}
