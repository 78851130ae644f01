import type { FC } from 'hono/jsx';
import { LIMITS } from '../../core/limits.js';
import type { Plan, PlanStage, QuotaForecast } from '../../core/api/reports.js';
import { plural, someOf } from '../../core/text.js';
import { dateTime, keyRange, number, paths, relative } from '../format.js';
import type { Preview } from '../start-work.js';
import { Facts, Figure, Notice, Params } from './basics.js';
import { BarChart } from './charts.js';
import { Text, type Form } from './inputs.js';

const RANGES_SHOWN = 24;
const SOURCES = { history: 'from recent runs', estimate: 'as declared', assumed: 'assumed: no history yet' };

export const PlanPreview: FC<{ preview: Preview; form: Form }> = ({
  preview: { plan, digest, id },
  form,
}) => {
  const stages = [...plan.upstream, plan, ...plan.downstream];
  const overwrites = stages.reduce((sum, stage) => sum + stage.overwrites, 0);
  return (
    <>
      {plan.total > 0 && (
        <dl class="figures">
          <Figure
            label="Partitions"
            note={overwrites ? `${number(overwrites)} overwritten` : 'none overwritten'}
          >
            {number(plan.total)}
          </Figure>
          <Figure
            label="Requests"
            note={plan.quotas.length > 0 ? SOURCES[plan.requestsFrom] : 'no quota applies'}
          >
            {number(plan.requests)}
          </Figure>
          <Figure label="Finishes" note={dateTime(plan.finishesAt, plan.zone)}>
            {relative(plan.finishesAt)}
          </Figure>
        </dl>
      )}
      {stages.map((stage) => (
        <Stage stage={stage} named={stages.length > 1} />
      ))}
      {plan.total > 0 && plan.quotas.map((quota) => <QuotaCost quota={quota} zone={plan.zone} />)}
      <div class="body confirm">
        {plan.total === 0 ? (
          <Notice tone="info">There is nothing to run.</Notice>
        ) : (
          <>
            <Timing plan={plan} />
            <input type="hidden" name="digest" value={digest} />
            <input type="hidden" name="id" value={id} />
            <Text
              form={form}
              name="reason"
              label="Reason"
              placeholder="For the record"
              maxlength={LIMITS.reasonLength}
            />
            <button id="start" class="button primary" name="action" value="start">
              {plan.at ? 'Schedule' : 'Start'} {plural(plan.total, 'partition')}
            </button>
          </>
        )}
      </div>
    </>
  );
};

const Stage: FC<{ stage: PlanStage; named: boolean }> = ({ stage, named }) => {
  const ranges = rangesOf(stage);
  const skipped = new Map<string, string[]>();
  for (const { key, why } of stage.skipped) if (!skipped.get(why)?.push(key)) skipped.set(why, [key]);
  const reasons = [...skipped].map(([why, keys]) => `${number(keys.length)} ${why} (${someOf(keys, 2)})`);
  return (
    <div class="body">
      {named && <h3>{stage.pipeline}</h3>}
      <Facts
        facts={{
          Runs: ranges.length > 0 && (
            <>
              {ranges.slice(0, RANGES_SHOWN).map((range) => (
                <code class="chip">{range}</code>
              ))}
              {ranges.length > RANGES_SHOWN &&
                `and ${number(ranges.length - RANGES_SHOWN)} more, to ${stage.run.at(-1)!.key}`}
            </>
          ),
          Skips: someOf(reasons),
          'Other params':
            stage.otherParams.length > 0 && `${someOf(stage.otherParams)}: loaded with other params`,
          Params: Object.keys(stage.params).length > 0 && <Params params={stage.params} />,
          Zone: stage.zone,
          Pace: ranges.length > 0 && `${stage.concurrency} at a time`,
        }}
      />
    </div>
  );
};

const QuotaCost: FC<{ quota: QuotaForecast; zone: string }> = ({ quota, zone }) => (
  <div class="body">
    <p>
      <b>{quota.name}</b> allows {number(quota.limit)} per {quota.per}
      {quota.reserve > 0 && `, with ${number(quota.reserve)} kept for live runs`}. This needs{' '}
      {number(quota.requests)} and {number(quota.left)} are free now
      {quota.windowCount > 1 && `, so it spreads over ${plural(quota.windowCount, 'window')}`}.
    </p>
    {quota.windows.length > 1 && (
      <BarChart
        label="Requests per window"
        bars={quota.windows.map(({ start, requests }) => ({ label: dateTime(start, zone), value: requests }))}
      />
    )}
  </div>
);

const Timing: FC<{ plan: Plan }> = ({ plan: { at, zone, queue } }) => (
  <Facts
    facts={{
      Starts: at && dateTime(at, zone),
      Alongside:
        queue.length > 0 &&
        queue.map(({ id, pipeline, remaining }) => (
          <p>
            <a href={paths.backfill(id)}>{pipeline}</a>, {number(remaining)} to go
          </p>
        )),
    }}
  />
);

/** Folds neighbours into ranges, whichever way the plan runs. */
function rangesOf({ run }: PlanStage): string[] {
  const ranges: { first: string; last: string }[] = [];
  run.forEach(({ key, start, end }, index) => {
    const before = run[index - 1];
    if (before?.end === start || before?.start === end) ranges.at(-1)!.last = key;
    else ranges.push({ first: key, last: key });
  });
  return ranges.map(keyRange);
}
