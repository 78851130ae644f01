import type { FC } from 'hono/jsx';
import type { BackfillSummary, EventRecord } from '../../core/reports.js';
import { capitalize, keyRange, number, paths } from '../format.js';
import { Badge, Relative } from './basics.js';
import { Progress } from './charts.js';

export const hasEnded = ({ state }: BackfillSummary): boolean =>
  ['done', 'failed', 'cancelled'].includes(state);

export const BackfillBadge: FC<{ backfill: BackfillSummary }> = ({ backfill: { state, cancelling } }) => (
  <Badge state={cancelling ? 'cancelled' : state} label={cancelling ? 'Cancelling' : undefined} />
);

export const BackfillList: FC<{ backfills: BackfillSummary[]; named?: boolean }> = ({ backfills, named }) => (
  <ul class="rows backfills">
    {backfills.map((backfill) => (
      <li id={`backfill-${backfill.id}`}>
        <div>
          <BackfillBadge backfill={backfill} />
        </div>
        <div class="clip">
          <a class="cover" href={paths.backfill(backfill.id)}>
            {named ? `${backfill.pipeline} · ${keyRange(backfill)}` : keyRange(backfill)}
          </a>
          <p class="soft clip">
            {backfill.cause === 'schedule'
              ? 'Scheduled'
              : `${capitalize(backfill.cause)} by ${backfill.actor}`}
            {backfill.reason && ` · ${backfill.reason}`}
          </p>
        </div>
        <div class="clip">
          <Progress backfill={backfill} />
          <p class="soft clip">
            {number(backfill.done)} of {number(backfill.total)}
            {backfill.failed.length > 0 && `, ${number(backfill.failed.length)} failed`}
            {backfill.waiting && ` · ${backfill.waiting.why}`}
          </p>
        </div>
        <div class="soft end">
          <Relative at={backfill.createdAt} />
        </div>
      </li>
    ))}
  </ul>
);

export const EventList: FC<{ events: EventRecord[] }> = ({ events }) => (
  <ol class="timeline">
    {events.map(({ at, actor, action, reason, detail }) => (
      <li>
        <p>
          <b>{capitalize(action.replaceAll('_', ' '))}</b> {detail}
        </p>
        {reason && <blockquote>{reason}</blockquote>}
        <p class="soft">
          {actor} · <Relative at={at} />
        </p>
      </li>
    ))}
  </ol>
);
