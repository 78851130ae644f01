import type { PartitionStatus, PipelineStatus } from '../../core/api/reports.js';
import { plural } from '../../core/text.js';
import { commandLine } from '../shell.js';
import { bold, join, red, text, type Text } from '../text.js';
import { calendar, legend, mark } from './calendar.js';
import { byRemark, range, ranges } from './keys.js';
import { count, fields, firstFew, hint, paragraphs, table } from './layout.js';
import { instant } from './time.js';

const LATEST_SHOWN = 14;

export function status(report: PipelineStatus): Text[] {
  const { pipeline, unit, zone, partitions, newestLoaded, due } = report;
  const [first, last] = [partitions[0], partitions.at(-1)];
  if (!first || !last) return [text`${bold(pipeline)} has no complete partition in this range.`];

  const having = (wanted: PartitionStatus['state']): PartitionStatus[] =>
    partitions.filter(({ state }) => state === wanted);
  const keysOf = (wanted: PartitionStatus['state']): string =>
    ranges(
      having(wanted).map(({ key }) => key),
      zone,
    );
  const rows = partitions.reduce((sum, partition) => sum + (partition.rows ?? 0), 0);
  const failed = partitions.filter(({ state, error }) => state === 'failed' || error !== undefined);
  const fill = fillCommand(report);
  return paragraphs(
    [text`${bold(pipeline)}: ${plural(partitions.length, unit)} in ${zone}, ${range(first.key, last.key)}`],
    calendar(unit, partitions),
    [legend(report.counts)],
    fields({
      Loaded: newestLoaded && `up to ${newestLoaded.key}${rows > 0 ? `, ${plural(rows, 'row')} in all` : ''}`,
      Due: due && !due.loaded && red(`${due.key} is not loaded, and has been due since ${instant(due.at)}`),
      Running: keysOf('running'),
      Waiting: byRemark(having('waiting'), ({ why }) => why ?? 'waiting'),
      Failed: byRemark(failed, ({ state, error = 'failed' }) =>
        state === 'failed' ? error : `${error} (the older rows stay)`,
      ),
      Stale: byRemark(having('stale'), ({ why }) => why ?? 'stale', zone),
      Missing: keysOf('missing'),
      'Missed ticks': firstFew(
        report.missedTicks,
        5,
        ({ at, from, to }) => `${instant(at, zone)} would have loaded ${range(from, to)}`,
      ),
    }),
    fill !== undefined && [hint('Fill the gaps', fill)],
  );
}

export function overview(reports: PipelineStatus[]): Text[] {
  if (reports.length === 0) return ['The config has no pipelines.'];
  const worst = reports.find((report) => fillCommand(report)) ?? reports[0]!;
  return paragraphs(
    table(reports, {
      pipeline: ({ pipeline }) => bold(pipeline),
      latest: ({ partitions }) =>
        join(
          partitions.slice(-LATEST_SHOWN).map(({ state }) => mark(state)),
          '',
        ),
      'loaded to': ({ newestLoaded }) => newestLoaded?.key ?? 'nothing',
      partitions: ({ counts }) => legend(counts, '  '),
      'missed ticks': ({ missedTicks }) => (missedTicks.length > 0 ? red(count(missedTicks.length)) : null),
    }),
    [hint('See a calendar', commandLine('status', worst.pipeline))],
  );
}

/** The backfill of everything here that is neither done nor under way. */
function fillCommand({ pipeline, partitions }: PipelineStatus): string | undefined {
  const flagOf = ({ state, error }: PartitionStatus): string | undefined => {
    if (state === 'done') return error === undefined ? undefined : '--failed';
    return state === 'running' || state === 'waiting' ? undefined : `--${state}`;
  };
  const gaps = partitions.filter(flagOf);
  const [first, last] = [gaps[0], gaps.at(-1)];
  if (!first || !last) return undefined;
  const flags = [...new Set(gaps.map((gap) => flagOf(gap)!))].sort();
  return commandLine('backfill', pipeline, ...flags, '--from', first.key, '--to', last.key);
}
