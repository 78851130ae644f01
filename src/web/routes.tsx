import { Hono } from 'hono';
import { findPipeline } from '../core/define/config.js';
import { InputError } from '../core/errors.js';
import type { BackfillList, PipelineInfo } from '../core/api/reports.js';
import { quote } from '../core/text.js';
import type { Tidemark } from '../core/api/tidemark.js';
import type { Visitor } from './access.js';
import { readFields, type Fields } from './fields.js';
import { paths } from './format.js';
import { BackfillPage } from './pages/backfill.js';
import { BackfillsPage } from './pages/backfills.js';
import { OverviewPage } from './pages/overview.js';
import { PipelinePage } from './pages/pipeline.js';
import { StartPage } from './pages/start.js';
import type { PipelineView } from './parts/health.js';
import { submit } from './start-work.js';
import { statusReader } from './status-reader.js';

/** The characters that an id may have. */
const BACKFILL = '/backfills/:id{[\\w.:-]+}';
const SHOWN = { recent: 8, backfills: 200, runs: 20 };

/** Each page's forms post to the page's own address. */
export function routes(tidemark: Tidemark): Hono<Visitor> {
  const app = new Hono<Visitor>();
  const statusOf = statusReader(tidemark);

  async function infoOf(name: string): Promise<PipelineInfo> {
    findPipeline(tidemark.config, name);
    return (await tidemark.list()).pipelines.find((info) => info.name === name)!;
  }

  async function viewsOf(pipelines: PipelineInfo[]): Promise<PipelineView[]> {
    const { problems } = await tidemark.check();
    return Promise.all(
      pipelines.map(async (info) => ({
        info,
        status: await statusOf(info.name),
        problems: problems.filter(({ pipeline }) => pipeline === info.name),
      })),
    );
  }

  /** All that are in progress, and a few that have ended. */
  async function recentBackfills(pipeline?: string): Promise<BackfillList> {
    const active = await tidemark.backfills({ pipeline, active: true });
    return tidemark.backfills({ pipeline, limit: active.backfills.length + SHOWN.recent });
  }

  app.get('/', async (c) => {
    const [{ pipelines }, { backfills, workers }, { quotas }] = await Promise.all([
      tidemark.list(),
      recentBackfills(),
      tidemark.quotas(),
    ]);
    const views = await viewsOf(pipelines);
    return c.html(<OverviewPage pipelines={views} backfills={backfills} quotas={quotas} workers={workers} />);
  });

  app.get('/pipelines/:name', async (c) => {
    const info = await infoOf(c.req.param('name'));
    const { key, page } = await readFields(c);
    const period = key ? findPipeline(tidemark.config, info.name).calendar.parse(key) : undefined;
    const [[view], { backfills }, { events }, selected] = await Promise.all([
      viewsOf([info]),
      recentBackfills(info.name),
      tidemark.history(info.name, { limit: SHOWN.recent }),
      period &&
        tidemark.history(info.name, { key, limit: SHOWN.runs }).then(({ runs }) => ({ period, runs })),
    ]);
    return c.html(<PipelinePage {...view!} {...{ backfills, events, selected, page }} />);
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
    const dependents = tidemark.config.pipelines
      .filter(({ after }) => after.some(({ name }) => name === info.name))
      .map(({ name }) => name);
    if (outcome.error) c.status(outcome.error instanceof InputError ? 400 : 503);
    if (outcome.changed) c.status(409);
    return c.html(<StartPage {...{ info, dependents, fields, outcome }} />);
  });

  app.get('/backfills', async (c) => {
    const { pipeline } = await readFields(c);
    const { backfills } = await tidemark.backfills({ pipeline, limit: SHOWN.backfills });
    return c.html(<BackfillsPage backfills={backfills} pipeline={pipeline} limit={SHOWN.backfills} />);
  });

  app.get(BACKFILL, async (c) =>
    c.html(<BackfillPage backfill={await tidemark.backfill(c.req.param('id')).show()} />),
  );

  app.post(BACKFILL, async (c) => {
    const id = c.req.param('id');
    const fields = await readFields(c);
    const action = actionOf(fields, ['pause', 'resume', 'cancel', 'retry']);
    await tidemark.backfill(id)[action]({ actor: c.var.actor, reason: fields.reason });
    return c.redirect(paths.backfill(id), 303);
  });

  return app;
}

function actionOf<Action extends string>({ action = '' }: Fields, known: Action[]): Action {
  const found = known.find((name) => name === action);
  if (!found) throw new InputError(`Expected an action (${known.join(', ')}), got ${quote(action)}.`);
  return found;
}
