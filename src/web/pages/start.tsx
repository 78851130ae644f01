import type { FC } from 'hono/jsx';
import { InputError } from '../../core/errors.js';
import type { PipelineInfo } from '../../core/api/reports.js';
import { plural, someOf } from '../../core/text.js';
import { PARAM_PREFIX, type Fields } from '../fields.js';
import { calendarName, paths } from '../format.js';
import { Empty, Notice } from '../parts/basics.js';
import { Checkbox, Text, TextArea, type Form } from '../parts/inputs.js';
import { Card, Heading, Layout } from '../parts/layout.js';
import { MemberPicker } from '../parts/members.js';
import { ParamInputs } from '../parts/params.js';
import { PlanPreview } from '../parts/plan.js';
import { Prose } from '../parts/time.js';
import type { Outcome } from '../start/submit.js';

const MODES = {
  range: 'Range',
  keys: 'List',
  missing: 'All missing',
  failed: 'Failed',
  stale: 'Stale',
  partial: 'Partial',
  conf: 'JSON',
};

interface Props {
  info: PipelineInfo;
  form: Form;
}

interface PageProps {
  info: PipelineInfo;
  /** The pipelines that run after it. */
  dependents: string[];
  fields: Fields;
  outcome: Outcome;
}

export const StartPage: FC<PageProps> = ({ info, dependents, fields, outcome }) => {
  const { preview, changed } = outcome;
  const form: Form = { fields, errors: {} };
  const unplaced: string[] = [];
  for (const error of outcome.errors ?? []) {
    const field = fieldToBlame(error, info, fields, preview !== undefined);
    if (field) form.errors[field] = [form.errors[field], error.message].join(' ').trim();
    else unplaced.push(error.message);
  }
  return (
    <Layout title={`Start work on ${info.name}`} section="overview" script="start.js">
      <Heading
        title="Start work"
        trail={[
          ['Overview', '/'],
          [info.name, paths.pipeline(info.name)],
        ]}
        note={`${calendarName(info)}. Nothing runs until you have seen the plan and confirmed it.`}
      />
      {unplaced.map((message) => (
        <Notice tone="bad">
          <Prose text={message} />
        </Notice>
      ))}
      {changed && (
        <Notice tone="warn">
          <b>The plan has changed since you saw it, so nothing was started.</b> Check it, and confirm again.
        </Notice>
      )}
      <form class="start" method="post" action={paths.start(info.name)} autocomplete="off">
        <Card id="request" title="What to load">
          <Selection info={info} form={form} />
          {info.each && <MemberPicker form={form} each={info.each} />}
          {info.params && (
            <fieldset class="body params">
              <legend>Params</legend>
              <div class="pair">
                <ParamInputs form={form} schema={info.params} />
              </div>
            </fieldset>
          )}
          <Options dependents={dependents} info={info} form={form} />
          <div class="body confirm">
            <button class={preview ? 'button' : 'button primary'}>Preview the plan</button>
          </div>
        </Card>
        <Card id="plan" title="Plan" aside={<span class="outdated-note">Out of date: preview it again</span>}>
          {preview ? (
            <PlanPreview preview={preview} form={form} />
          ) : (
            <Empty title="No plan yet">
              A preview shows what would run, what it would cost and when it would finish. It changes nothing.
            </Empty>
          )}
        </Card>
      </form>
    </Layout>
  );
};

const Selection: FC<Props> = ({ info, form }) => {
  const newest = info.newestComplete ?? info.since;
  const latest = info.snapshot ? `the current ${info.unit}` : `the newest complete ${info.unit}`;
  const usual = info.defaultPartitions ? someOf(info.defaultPartitions) : latest;
  const modes = Object.entries(MODES).filter(([mode]) => mode !== 'partial' || info.open);
  const asTrigger = `These run whether or not they are loaded. With no keys: ${usual}.`;
  return (
    <div class="body">
      <div class="modes" role="radiogroup" aria-label="How to choose partitions">
        {modes.map(([mode, label]) => (
          <label>
            <input type="radio" name="mode" value={mode} checked={mode === (form.fields.mode ?? 'range')} />
            {label}
          </label>
        ))}
      </div>
      <div data-mode="range">
        <div class="pair">
          <Text
            form={form}
            name="from"
            label="From"
            placeholder={info.since}
            hint={`The first is ${info.since}`}
          />
          <Text form={form} name="to" label="To" placeholder={newest} hint="Included. Blank for the newest" />
        </div>
        <Checkbox form={form} name="rerun" label="Load again what is already done" />
      </div>
      <div data-mode="keys">
        <TextArea
          form={form}
          name="keys"
          label="Keys"
          placeholder={`${info.since}, ${newest}`}
          hint={asTrigger}
        />
      </div>
      <p data-mode="missing">
        Every complete partition since {info.since} that has never been loaded, including those that failed or
        are queued. None is loaded twice.
      </p>
      <p data-mode="failed">Every partition whose latest run failed.</p>
      <p data-mode="stale">
        Every partition that was invalidated, or built on older code or older upstream rows.
      </p>
      <p data-mode="partial">Every partition that is complete by now, but was last read while it was open.</p>
      <div data-mode="missing failed stale">
        <Checkbox form={form} name="exact" label="Only those that the calendar shows in this state" />
      </div>
      <div data-mode="conf">
        <TextArea
          form={form}
          name="conf"
          label="JSON config"
          placeholder={`{"${info.unit}s": ["${newest}"]}`}
          hint={`“${info.unit}s” lists keys, and other fields are params. ${asTrigger}`}
        />
      </div>
    </div>
  );
};

const Options: FC<Props & Pick<PageProps, 'dependents'>> = ({ info, form, dependents }) => (
  <fieldset class="body">
    <legend>Options</legend>
    <div class="pair">
      <Text
        form={form}
        name="concurrency"
        label="Concurrency"
        placeholder={String(info.concurrency)}
        hint={`At most ${info.concurrency}`}
      />
      {info.batch !== null && (
        <Text
          form={form}
          name="batch"
          label="Batch"
          placeholder={String(info.batch)}
          hint={`At most ${plural(info.batch, info.unit)} to a run`}
        />
      )}
      <Text
        form={form}
        name="at"
        type="datetime-local"
        label="Start later"
        hint={`In ${info.schedule?.zone ?? info.zone}. Blank for now`}
      />
    </div>
    {!info.afterPrevious && <Checkbox form={form} name="reverse" label="Newest first" />}
    {info.after.length > 0 && (
      <Checkbox form={form} name="upstream" label={`First load what it needs from ${someOf(info.after)}`} />
    )}
    {dependents.length > 0 && (
      <Checkbox
        form={form}
        name="downstream"
        label={`Then load what is built on it in ${someOf(dependents)}`}
      />
    )}
  </fieldset>
);

/** The field on show that an error belongs beside. Any other error goes above the form. */
function fieldToBlame(
  error: Error,
  info: PipelineInfo,
  { mode }: Fields,
  hasPlan: boolean,
): string | undefined {
  const field = error instanceof InputError ? error.field : undefined;
  if (!field) return undefined;
  if (['concurrency', 'at', info.batch && 'batch', info.each && 'only', hasPlan && 'reason'].includes(field))
    return field;
  if (mode === 'conf') return 'conf';
  const params = Object.keys(info.params?.properties ?? {}).map((name) => PARAM_PREFIX + name);
  const shown = [...(mode === 'range' ? ['from', 'to'] : [mode]), ...params];
  return shown.find((name) => field === name || field.startsWith(`${name}.`));
}
