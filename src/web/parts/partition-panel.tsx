import type { FC } from 'hono/jsx';
import type { Period } from '../../core/time/calendar.js';
import type { PartitionStatus, PipelineInfo, RunRecord } from '../../core/api/reports.js';
import { iso, plural } from '../../core/text.js';
import { capitalize, elapsed, number, paths } from '../format.js';
import { Badge, Empty, Facts, Params, TemporalLink } from './basics.js';
import { Card } from './layout.js';
import { LocalTime, Prose, Time } from './time.js';

export interface SelectedPartition {
  period: Period;
  runs: RunRecord[];
}

const RESULTS = {
  loaded: '',
  changed: 'rows changed',
  unchanged: 'unchanged',
  shared: 'another run loaded it',
};

interface PanelProps extends SelectedPartition {
  info: PipelineInfo;
  /** Absent for a key that is before `since`, or not yet complete. */
  partition: PartitionStatus | undefined;
  /** The address of the same page without the panel. */
  closed: string;
}

export const PartitionPanel: FC<PanelProps> = ({ info: { name, zone }, period, runs, partition, closed }) => (
  <Card
    id="partition"
    title={period.key}
    aside={
      <div class="actions">
        {partition && <Badge state={partition.state} />}
        <a id="close-partition" class="button small" href={closed} role="button" aria-label="Close">
          ✕
        </a>
      </div>
    }
  >
    <div class="body">
      <Facts
        facts={{
          From: <LocalTime at={iso(period.start)} zone={zone} />,
          Until: <LocalTime at={iso(period.end)} zone={zone} />,
          Rows: partition?.rows != null && number(partition.rows),
          Why: partition?.why && <Prose text={partition.why} />,
        }}
      />
      {partition ? (
        <a class="button" href={paths.start(name, { mode: 'keys', keys: period.key })}>
          {['done', 'stale'].includes(partition.state) ? 'Load again…' : 'Load…'}
        </a>
      ) : (
        <p class="soft">It is before the first partition, or not yet complete.</p>
      )}
    </div>
    {runs.length === 0 ? (
      <Empty title="No runs">No run of this partition is on record.</Empty>
    ) : (
      <ol class="rows runs" aria-label="Runs, newest first">
        {runs.map((run) => (
          <Run run={run} />
        ))}
      </ol>
    )}
  </Card>
);

const Run: FC<{ run: RunRecord }> = ({ run }) => {
  const figures = [
    run.rows !== null && plural(run.rows, 'row'),
    run.requests > 0 && plural(run.requests, 'request'),
    run.startedAt && run.endedAt && elapsed(run.startedAt, run.endedAt),
    run.result && RESULTS[run.result],
  ];
  return (
    <li>
      <div class="spread">
        <Badge state={run.state} />
        <span class="soft">{run.startedAt && <Time at={run.startedAt} />}</span>
      </div>
      <p>
        <a href={paths.backfill(run.backfill)}>{capitalize(run.cause)}</a>
        {run.cause !== 'schedule' && ` by ${run.actor}`}
      </p>
      {run.reason && (
        <blockquote>
          <Prose text={run.reason} />
        </blockquote>
      )}
      {run.error && (
        <pre class={run.state === 'failed' ? 'error' : undefined}>
          <Prose text={run.error} />
        </pre>
      )}
      <p>
        <Params params={run.params} />
      </p>
      <p class="soft">{figures.filter(Boolean).join(' · ')}</p>
      <TemporalLink url={run.url} class="minor" />
    </li>
  );
};
