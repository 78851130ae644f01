import type { FC } from 'hono/jsx';
import type { BackfillSummary, QuotaStatus } from '../../core/api/reports.js';
import { plural } from '../../core/text.js';
import { calendarName, describePartition, number, paths } from '../format.js';
import { Badge, Empty, Notice, Relative } from '../parts/basics.js';
import { QuotaChart } from '../parts/charts.js';
import { Freshness, Health, Problems, type PipelineView } from '../parts/health.js';
import { markOf } from '../parts/heat-map.js';
import { Card, Heading, Layout } from '../parts/layout.js';
import { InProgress, RecentlyEnded } from '../parts/records.js';

const STRIP_LENGTH = 21;

interface Props {
  pipelines: PipelineView[];
  /** Those that have not ended, then the newest of the rest. */
  backfills: BackfillSummary[];
  quotas: QuotaStatus[];
  workers: number;
}

export const OverviewPage: FC<Props> = ({ pipelines, backfills, quotas, workers }) => (
  <Layout title="Overview" section="overview" refresh={3}>
    <Heading
      title="Overview"
      note={`${plural(pipelines.length, 'pipeline')}, ${plural(workers, 'worker')}`}
    />
    {workers === 0 && (
      <Notice tone="warn">
        <b>No worker is running,</b> so nothing will load. Start one with <code>tidemark worker</code>.
      </Notice>
    )}
    {pipelines.map((view) => (
      <Problems {...view} />
    ))}
    <Card id="pipelines" title="Pipelines">
      {pipelines.length === 0 && (
        <Empty title="No pipelines yet">
          Add one to <code>tidemark.config.ts</code>, then run <code>tidemark deploy</code>.
        </Empty>
      )}
      <ul class="rows pipelines">
        {pipelines.map((view) => (
          <PipelineRow {...view} />
        ))}
      </ul>
    </Card>
    <InProgress backfills={backfills} />
    {quotas.length > 0 && (
      <div id="quotas" class="tiles">
        {quotas.map((quota) => (
          <QuotaCard quota={quota} />
        ))}
      </div>
    )}
    <RecentlyEnded backfills={backfills} />
  </Layout>
);

const PipelineRow: FC<PipelineView> = ({ info, status, problems }) => (
  <li>
    <div class="name">
      <a class="cover" href={paths.pipeline(info.name)}>
        {info.name}
      </a>
      <Freshness info={info} status={status} problems={problems} />
      <div class="recent">
        <span class="strip" aria-hidden="true">
          {status.partitions.slice(-STRIP_LENGTH).map((partition) => (
            <a
              href={paths.partition(info.name, partition.key)}
              tabindex={-1}
              class={markOf(partition)}
              title={describePartition(partition)}
            />
          ))}
        </span>
        <span class="soft">{calendarName(info)}</span>
      </div>
    </div>
    <dl>
      <Health info={info} status={status} />
    </dl>
  </li>
);

const QuotaCard: FC<{ quota: QuotaStatus }> = ({ quota }) => (
  <Card
    title={`Quota ${quota.name}`}
    aside={
      quota.heldUntil ? (
        <Badge state="waiting" label="Held back by a 429" />
      ) : (
        quota.leftForBackfills === 0 && <Badge state="waiting" label="Backfills wait" />
      )
    }
  >
    <div class="body quota">
      <div>
        <p>
          <span class="big">{number(quota.used)}</span> of {number(quota.limit)} per {quota.per}
        </p>
        <p class="soft">{quota.resets ? `Resets by the clock in ${quota.resets}` : 'A rolling window'}</p>
        <p class="soft">{number(quota.leftForBackfills)} left for backfills</p>
        {quota.reserve > 0 && <p class="soft reserve-key">{number(quota.reserve)} reserved for live runs</p>}
        {(quota.heldUntil ?? quota.freesAt) && (
          <p class="soft">
            More frees up <Relative at={quota.heldUntil ?? quota.freesAt!} />
          </p>
        )}
      </div>
      <QuotaChart quota={quota} />
    </div>
  </Card>
);
