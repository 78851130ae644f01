import type { FC } from 'hono/jsx';
import type { BackfillDetails } from '../../core/api/reports.js';
import { plural } from '../../core/text.js';
import { capitalize, dateTime, elapsed, keyRange, number, paths, relative } from '../format.js';
import { Action, Badge, Facts, Figure, Notice, Params, Relative, TemporalLink } from '../parts/basics.js';
import { Progress } from '../parts/charts.js';
import { Card, Heading, Layout } from '../parts/layout.js';
import { BackfillBadge, EventList, hasEnded } from '../parts/records.js';

const SHOWN = 50;

interface Props {
  backfill: BackfillDetails;
}

export const BackfillPage: FC<Props> = ({ backfill }) => (
  <Layout
    title={`${backfill.done}/${backfill.total} ${backfill.pipeline}`}
    section="backfills"
    refresh={backfill.endedAt ? 5 : 1}
  >
    <Heading
      title={
        <>
          {keyRange(backfill)} <BackfillBadge backfill={backfill} />
        </>
      }
      trail={[
        ['Backfills', '/backfills'],
        [backfill.pipeline, paths.pipeline(backfill.pipeline)],
      ]}
    >
      <TemporalLink url={backfill.url} class="button" />
      <Steering backfill={backfill} />
    </Heading>
    {!hasEnded(backfill) && <Why backfill={backfill} />}
    <Summary backfill={backfill} />
    <div id="columns" class="columns">
      <div>
        <Partitions backfill={backfill} />
        <Card id="activity" title="Activity">
          <EventList events={backfill.events} />
        </Card>
      </div>
      <aside>
        <Card title="Request">
          <div class="body">
            <Facts
              facts={{
                Id: <code>{backfill.id}</code>,
                Kind: capitalize(backfill.cause),
                'Asked by': backfill.actor,
                Reason: backfill.reason,
                Asked: dateTime(backfill.createdAt),
                Params: Object.keys(backfill.params).length > 0 && <Params params={backfill.params} />,
                Skipped: backfill.skipped.map(({ why, count }) => `${number(count)} ${why}`).join(', '),
              }}
            />
          </div>
        </Card>
      </aside>
    </div>
  </Layout>
);

const Steering: FC<Props> = ({ backfill }) => {
  const { state, cancelling, failed, cancelled } = backfill;
  const isSteerable = !hasEnded(backfill) && !cancelling;
  const unfinished = failed.length + cancelled;
  return (
    <>
      {isSteerable && state !== 'paused' && (
        <Action action="pause" label="Pause" confirm="Pause this backfill">
          Running partitions finish. Waiting ones stop at once, and no more start until it is resumed.
        </Action>
      )}
      {isSteerable && state === 'paused' && (
        <Action action="resume" label="Resume" confirm="Resume this backfill" primary>
          It goes on from where it stopped.
        </Action>
      )}
      {unfinished > 0 && !cancelling && (
        <Action
          action="retry"
          label="Retry"
          confirm={`Retry ${plural(unfinished, 'partition')}`}
          primary={!isSteerable}
        >
          Its failed and cancelled partitions are queued again. Those that are done stay as they are.
        </Action>
      )}
      {isSteerable && (
        <Action action="cancel" label="Cancel" confirm="Cancel this backfill">
          Running partitions finish and no more start. What is loaded stays.
        </Action>
      )}
    </>
  );
};

/** Why nothing is moving, if nothing is. */
const Why: FC<Props> = ({ backfill: { state, workers, pausedItself, waiting, startsAt } }) => {
  const until = state === 'scheduled' ? startsAt : waiting?.until;
  return (
    <>
      {pausedItself && (
        <Notice tone="bad">
          <b>It paused itself.</b> {pausedItself}
        </Notice>
      )}
      {workers === 0 && (
        <Notice tone="warn">
          <b>No worker is running.</b> It will go on once you start one with <code>tidemark worker</code>.
        </Notice>
      )}
      {(waiting || until) && (
        <Notice tone="info">
          <b>{capitalize(waiting?.why ?? 'waiting to start')}</b>
          {until && ` until ${dateTime(until, 'UTC', { seconds: true })}, ${relative(until)}`}
        </Notice>
      )}
    </>
  );
};

const Summary: FC<Props> = ({ backfill }) => {
  const { total, done, failed, running, cancelled, reloaded, changed, endedAt, finishesAt } = backfill;
  const left = total - done - failed.length - cancelled;
  return (
    <Card id="progress">
      <div class="body">
        <div class="spread">
          <p>
            <span class="big">{number(done)}</span> of {plural(total, 'partition')} done
          </p>
          <span class="soft">{total > 0 && `${Math.floor((100 * done) / total)}%`}</span>
        </div>
        <Progress backfill={backfill} />
      </div>
      <dl class="figures">
        <Figure
          label="To go"
          note={cancelled > 0 ? `${number(cancelled)} cancelled` : `${number(running)} running`}
        >
          {number(left)}
        </Figure>
        <Figure label="Failed">{number(failed.length)}</Figure>
        <Figure label="Reloaded" note={reloaded > 0 && `${number(changed)} changed`}>
          {number(reloaded)}
        </Figure>
        <Figure label="Requests">{number(backfill.requests)}</Figure>
        {endedAt ? (
          <Figure label="Ended" note={`took ${elapsed(backfill.startsAt, endedAt)}`}>
            <Relative at={endedAt} />
          </Figure>
        ) : (
          <Figure label="Finishes" note={finishesAt && dateTime(finishesAt)}>
            {finishesAt ? relative(finishesAt) : 'Unknown'}
          </Figure>
        )}
      </dl>
    </Card>
  );
};

const Partitions: FC<Props> = ({ backfill: { id, state, active, failed } }) => (
  <>
    {/* It stays between two partitions, so that the page doesn't jump. */}
    {(active.length > 0 || state === 'running') && (
      <Card id="active" title="Under way">
        <ul class="rows keyed">
          {active.slice(0, SHOWN).map(({ pipeline, key, state, step, why }) => (
            <li>
              <a href={paths.partition(pipeline, key)}>{key}</a>
              <p>
                <Badge state={state} /> {step && <code>{step}</code>} <span class="soft">{why}</span>
              </p>
            </li>
          ))}
          {active.length === 0 && <li class="soft">Starting the next…</li>}
          <More id={id} count={active.length} />
        </ul>
      </Card>
    )}
    {failed.length > 0 && (
      <Card id="failures" title="Failures">
        <ul class="rows keyed">
          {failed.slice(0, SHOWN).map(({ pipeline, key, error }) => (
            <li>
              <a href={paths.partition(pipeline, key)}>{key}</a>
              <pre class="error">{error}</pre>
            </li>
          ))}
          <More id={id} count={failed.length} />
        </ul>
      </Card>
    )}
  </>
);

const More: FC<{ id: string; count: number }> = ({ id, count }) => (
  <>
    {count > SHOWN && (
      <li class="soft">
        <span>{number(count - SHOWN)} more</span>
        <code>tidemark show {id} --json</code>
      </li>
    )}
  </>
);
