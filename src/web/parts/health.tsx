// The three things to know about a pipeline, as both the overview and its own page show them.
import type { FC } from 'hono/jsx';
import type { PipelineInfo } from '../../core/api/reports.js';
import { plural, someOf, truncate } from '../../core/text.js';
import { number, paths, relative } from '../format.js';
import type { PipelineView } from '../read/overview.js';
import { verdictOn } from '../verdict.js';
import { Badge, Figure, Notice } from './basics.js';
import { Prose, Time } from './time.js';

const GAP_STATES = ['failed', 'missing', 'stale'] as const;
/** More would make an address longer than servers accept. */
const KEYS_IN_A_LINK = 300;

export const Freshness: FC<{ view: PipelineView }> = ({ view }) => {
  const { state, label } = verdictOn(view);
  return <Badge state={state} label={label} />;
};

/** The partitions that routine work should have loaded, and a way to load them. */
export const Problems: FC<{ view: PipelineView }> = ({
  view: {
    info: { name },
    problems,
  },
}) => {
  const newest = problems.at(-1);
  if (!newest) return <></>;
  const keys = problems.slice(-KEYS_IN_A_LINK).map(({ key }) => key);
  return (
    <Notice tone="bad">
      <b>
        {name} <a href={paths.partition(name, newest.key)}>{newest.key}</a>
      </b>
      : <Prose text={truncate(newest.message, 200)} />
      {problems.length > 1 && `, and ${number(problems.length - 1)} more`} ·{' '}
      <a href={paths.start(name, { mode: 'keys', keys: keys.join(' ') })}>
        Load {plural(keys.length, 'partition')}…
      </a>
    </Notice>
  );
};

export const Health: FC<{ view: PipelineView }> = ({ view: { info, status } }) => {
  const { newestLoaded, counts } = status;
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const gaps = GAP_STATES.filter((state) => counts[state] > 0);
  return (
    <>
      <Figure label="Newest loaded" note={newestLoaded && `ended ${relative(newestLoaded.end)}`}>
        {newestLoaded?.key ?? 'None'}
      </Figure>
      <NextTick schedule={info.schedule} />
      <Figure label="Gaps" note={`${number(counts.done)} of ${number(total)} done`}>
        {gaps.length === 0 && 'None'}
        {gaps.map((state) => (
          <a
            class={`gap ${state}`}
            href={paths.start(info.name, { mode: state, exact: 'on' })}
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
      <Time at={next.at} />
    </Figure>
  );
};
