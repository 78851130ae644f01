// The three things to know about a pipeline, as both the overview and its own page show them.
import type { FC } from 'hono/jsx';
import type { PipelineInfo, PipelineStatus, Problem } from '../../core/api/reports.js';
import { plural, someOf, truncate } from '../../core/text.js';
import { dateTime, number, paths } from '../format.js';
import { Badge, Figure, Notice, Relative } from './basics.js';

export interface PipelineView {
  info: PipelineInfo;
  status: PipelineStatus;
  /** What `check` finds wrong with it. */
  problems: Problem[];
}

const GAP_STATES = ['failed', 'missing', 'stale'] as const;
/** More would make an address longer than servers accept. */
const KEYS_IN_A_LINK = 300;

/** Judged on the partition that is due, so loading an old one never hides a late one. */
export const Freshness: FC<PipelineView> = ({ info, status: { due, newestLoaded }, problems }) => {
  const overdue = problems.findLast(({ kind }) => kind === 'overdue');
  if (!info.deployed) return <Badge state="missing" label="Not deployed" />;
  if (overdue) return <Badge state="failed" label={`${overdue.key} is overdue`} />;
  if (!newestLoaded) return <Badge state="missing" label="Nothing loaded" />;
  if (!due || due.loaded) return <Badge state="done" label="Up to date" />;
  return <Badge state={info.schedule ? 'waiting' : 'missing'} label={`${due.key} not loaded yet`} />;
};

/** The partitions that routine work should have loaded, and a way to load them. */
export const Problems: FC<PipelineView> = ({ info: { name }, problems }) => {
  const newest = problems.at(-1);
  if (!newest) return <></>;
  const keys = problems.slice(-KEYS_IN_A_LINK).map(({ key }) => key);
  return (
    <Notice tone="bad">
      <b>
        {name} <a href={paths.partition(name, newest.key)}>{newest.key}</a>
      </b>
      : {truncate(newest.message, 200)}
      {problems.length > 1 && `, and ${number(problems.length - 1)} more`} ·{' '}
      <a href={paths.start(name, { mode: 'keys', keys: keys.join(' ') })}>
        Load {plural(keys.length, 'partition')}…
      </a>
    </Notice>
  );
};

export const Health: FC<Omit<PipelineView, 'problems'>> = ({ info, status }) => {
  const { newestLoaded, counts, partitions } = status;
  const gaps = GAP_STATES.filter((state) => counts[state] > 0);
  return (
    <>
      <Figure
        label="Newest loaded"
        note={
          newestLoaded && (
            <>
              ended <Relative at={newestLoaded.end} zone={info.zone} />
            </>
          )
        }
      >
        {newestLoaded?.key ?? 'None'}
      </Figure>
      <NextTick schedule={info.schedule} />
      <Figure label="Gaps" note={`${number(counts.done)} of ${number(partitions.length)} done`}>
        {gaps.length === 0 && 'None'}
        {gaps.map((state) => (
          <a
            class={`gap ${state}`}
            href={paths.start(info.name, { mode: state })}
            title="Plan a backfill of these"
          >
            {number(counts[state])} {state}
          </a>
        ))}
      </Figure>
    </>
  );
};

const NextTick: FC<Pick<PipelineInfo, 'schedule'>> = ({ schedule }) => {
  const next = schedule?.paused ? undefined : schedule?.next[0];
  if (!schedule || !next) {
    return (
      <Figure label="Next tick" note={schedule ? schedule.cron : 'Runs by hand'}>
        {schedule?.paused ? 'Paused' : 'None'}
      </Figure>
    );
  }
  return (
    <Figure label="Next tick" note={`loads ${someOf(next.loads, 1) || 'nothing new'}`}>
      <time datetime={next.at}>{dateTime(next.at, schedule.zone)}</time>
    </Figure>
  );
};
