import { Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { BackfillSummary, PipelineInfo } from '../core/api/reports.js';
import type { Tidemark } from '../core/api/tidemark.js';
import { findPipeline } from '../core/define/config.js';
import { labelOf } from '../core/define/members.js';
import { InputError } from '../core/errors.js';
import { quote } from '../core/text.js';
import { readFields, type Fields } from './fields.js';
import { paths } from './format.js';
import { BackfillPage } from './pages/backfill.js';
import { BackfillsPage } from './pages/backfills.js';
import { OverviewPage } from './pages/overview.js';
import { PipelinePage } from './pages/pipeline.js';
import { StartPage } from './pages/start.js';
import type { SelectedPartition } from './parts/partition-panel.js';
import { healthReader } from './read/health.js';
import { readOverview } from './read/overview.js';
import { statusReader } from './read/status.js';
import { render, type PageEnv } from './setting.js';
import { submit, type Outcome } from './start/submit.js';

/** The characters that an id may have. */
const BACKFILL = '/backfills/:id{[\\w.:-]+}';
const SHOWN = { recent: 8, backfills: 200, runs: 20 };

/** Each page's forms post to the page's own address. */
export function routes(tidemark: Tidemark): Hono<PageEnv> {
  const app = new Hono<PageEnv>();
  const statusOf = statusReader(tidemark);
  const readHealth = healthReader(tidemark);

  async function infoOf(name: string): Promise<PipelineInfo> {
    findPipeline(tidemark.config, name);
    return (await tidemark.list()).pipelines.find((info) => info.name === name)!;
  }

  /** Those that are in progress, and a few that have ended. */
  async function recentBackfills(pipeline?: string): Promise<BackfillSummary[]> {
    const active = await tidemark.backfills({ pipeline, active: true });
    const { backfills } = await tidemark.backfills({
      pipeline,
      limit: active.backfills.length + SHOWN.recent,
    });
    return backfills;
  }

  async function select(
    name: string,
    key?: string,
    member?: string,
  ): Promise<{ selected?: SelectedPartition; badKey?: string }> {
    if (key === undefined) return {};
    try {
      const { calendar } = findPipeline(tidemark.config, name);
      const period = calendar.parse(key);
      const { runs } = await tidemark.history(name, { key: labelOf(key, member), limit: SHOWN.runs });
      return { selected: { period, runs, expiresAt: calendar.expiresAt(period) } };
    } catch (error) {
      if (error instanceof InputError) return { badKey: error.message };
      throw error;
    }
  }

  app.on('GET', ['/', '/pipelines/*', '/backfills/*'], async (c, next) => {
    c.set('health', await readHealth());
    await next();
  });

  app.get('/', async (c) => {
    const { q, page } = await readFields(c);
    const [pipelines, backfills, { quotas }] = await Promise.all([
      readOverview(tidemark),
      recentBackfills(),
      tidemark.quotas(),
    ]);
    return render(
      c,
      <OverviewPage pipelines={pipelines} backfills={backfills} quotas={quotas} search={q} page={page} />,
    );
  });

  app.get('/pipelines/:name', async (c) => {
    const info = await infoOf(c.req.param('name'));
    const { key, page, member: named } = await readFields(c);
    const member = (info.each && named) || undefined;
    const [status, checked, backfills, { events }, { selected, badKey }] = await Promise.all([
      statusOf(info, member),
      tidemark.check(),
      recentBackfills(info.name),
      tidemark.history(info.name, { limit: SHOWN.recent }),
      select(info.name, key, member),
    ]);
    const problems = checked.problems.filter(
      (problem) => problem.pipeline === info.name && (!member || problem.member === member),
    );
    return render(
      c,
      <PipelinePage
        view={{ info, status, problems, member }}
        backfills={backfills}
        events={events}
        selected={selected}
        badKey={badKey}
        page={page}
      />,
    );
  });

  app.post('/pipelines/:name', async (c) => {
    const name = c.req.param('name');
    const fields = await readFields(c);
    const action = actionOf(fields, ['pause', 'resume']);
    await tidemark[`${action}Schedule`](name, { actor: c.var.actor, reason: fields.reason });
    return c.redirect(paths.pipeline(name), 303);
  });

  app.on(['GET', 'POST'], '/pipelines/:name/start', async (c) => {
    const info = await infoOf(c.req.param('name'));
    const fields = await readFields(c);
    // A link may fill in the form and show its plan, but only a POST can confirm it.
    const confirmedBy = c.req.method === 'POST' && fields.action === 'start' ? c.var.actor : undefined;
    const outcome = fields.mode ? await submit(tidemark, info, fields, confirmedBy) : {};
    if (outcome.started) return c.redirect(paths.backfill(outcome.started), 303);
    c.set('health', c.var.health ?? (await readHealth().catch(() => undefined)));
    const dependents = tidemark.config.pipelines
      .filter(({ dependencies }) => dependencies.some(({ upstream }) => upstream.name === info.name))
      .map(({ name }) => name);
    return render(
      c,
      <StartPage info={info} dependents={dependents} fields={fields} outcome={outcome} />,
      statusCodeOf(outcome),
    );
  });

  app.get('/backfills', async (c) => {
    const { pipeline } = await readFields(c);
    const { backfills } = await tidemark.backfills({ pipeline, limit: SHOWN.backfills });
    return render(c, <BackfillsPage backfills={backfills} pipeline={pipeline} limit={SHOWN.backfills} />);
  });

  app.get(BACKFILL, async (c) => {
    const backfill = tidemark.backfill(c.req.param('id'));
    return render(c, <BackfillPage backfill={await backfill.show()} stages={await backfill.stages()} />);
  });

  app.post(BACKFILL, async (c) => {
    const id = c.req.param('id');
    const fields = await readFields(c);
    const action = actionOf(fields, ['pause', 'resume', 'cancel', 'retry']);
    await tidemark.backfill(id)[action]({ actor: c.var.actor, reason: fields.reason });
    return c.redirect(paths.backfill(id), 303);
  });

  return app;
}

function statusCodeOf({ errors = [], changed }: Outcome): ContentfulStatusCode {
  if (changed) return 409;
  if (errors.length === 0) return 200;
  return errors[0] instanceof InputError ? 400 : 503;
}

function actionOf<Action extends string>({ action = '' }: Fields, known: Action[]): Action {
  const found = known.find((name) => name === action);
  if (!found) throw new InputError(`Expected an action (${known.join(', ')}), got ${quote(action)}.`);
  return found;
}
