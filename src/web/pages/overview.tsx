import type { FC } from 'hono/jsx';
import type { BackfillSummary } from '../../core/api/backfills.js';
import type { QuotaStatus } from '../../core/api/quotas.js';
import { rollUp } from '../../core/plan/roll-up.js';
import { plural } from '../../core/text.js';
import { calendarName, describePartition, number, paths } from '../format.js';
import { Empty } from '../parts/basics.js';
import { Freshness, Health, Problems } from '../parts/health.js';
import { markOf } from '../parts/heat-map.js';
import { Card, Heading, Layout } from '../parts/layout.js';
import { Paging, Search } from '../parts/paging.js';
import { QuotaCard } from '../parts/quota.js';
import { InProgress, RecentlyEnded } from '../parts/records.js';
import type { Listing } from '../read/listing.js';
import type { PipelineView } from '../read/overview.js';
import { useSetting } from '../setting.js';

interface Props {
  listing: Listing;
  /** Those that have not ended, then the newest of the rest. */
  backfills: BackfillSummary[];
  quotas: QuotaStatus[];
  search: string | undefined;
}

export const OverviewPage: FC<Props> = ({ listing, backfills, quotas, search }) => {
  const { shown, total, troubled } = listing;
  const note = [
    plural(total, 'pipeline'),
    troubled > 0 && `${number(troubled)} to look at`,
    plural(useSetting().health?.workers ?? 0, 'worker'),
  ];
  const inUse = quotas.filter(({ name }) => shown.items.some(({ info }) => info.quotas.includes(name)));
  return (
    <Layout title="Overview" section="overview" refresh={3}>
      <Heading title="Overview" note={note.filter(Boolean).join(', ')} />
      <Card
        id="pipelines"
        title="Pipelines"
        aside={<Search label="Search pipelines and tables" value={search} />}
      >
        {total === 0 && (
          <Empty title="No pipelines yet">
            Add one to <code>tidemark.config.ts</code>, then run <code>tidemark deploy</code>.
          </Empty>
        )}
        {total > 0 && shown.total === 0 && (
          <Empty title="Nothing matches">
            No pipeline or table is named like that. <a href="/">Show all</a>
          </Empty>
        )}
        <ul class="rows pipelines">
          {shown.items.map((view) => (
            <PipelineRow view={view} />
          ))}
        </ul>
        <Paging page={shown} kept={{ q: search }} />
      </Card>
      <InProgress backfills={backfills} />
      {inUse.length > 0 && (
        <div id="quotas" class="tiles">
          {inUse.map((quota) => (
            <QuotaCard quota={quota} />
          ))}
        </div>
      )}
      <RecentlyEnded backfills={backfills} />
    </Layout>
  );
};

const PipelineRow: FC<{ view: PipelineView }> = ({ view }) => (
  <li id={`pipeline-${view.info.name}`}>
    <div class="name">
      <a class="cover" href={paths.pipeline(view.info.name)}>
        {view.info.name}
      </a>
      <Freshness view={view} />
      <div class="recent">
        <span class="strip" aria-hidden="true">
          {rollUp(view.status.partitions).map((partition) => (
            <a
              href={paths.partition(view.info.name, partition.key)}
              tabindex={-1}
              class={markOf(partition)}
              title={describePartition(partition)}
            />
          ))}
        </span>
        <span class="soft">{calendarName(view.info)}</span>
      </div>
    </div>
    <dl>
      <Health view={view} />
    </dl>
    <Problems view={view} />
  </li>
);
