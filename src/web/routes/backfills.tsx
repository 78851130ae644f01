import { Hono } from 'hono';
import type { Tidemark } from '../../core/api/tidemark.js';
import { actionOf, readFields } from '../fields.js';
import { paths } from '../format.js';
import { BackfillPage } from '../pages/backfill.js';
import { BackfillsPage } from '../pages/backfills.js';
import { DiffPage } from '../pages/diff.js';
import { render, type PageEnv } from '../setting.js';

/** The characters that an id may have. */
const ONE = '/:id{[\\w.:-]+}';
const LISTED = 200;

export function backfillRoutes(tidemark: Tidemark): Hono<PageEnv> {
  const app = new Hono<PageEnv>();

  app.get('/', async (c) => {
    const { pipeline } = await readFields(c);
    const { backfills } = await tidemark.backfills({ pipeline, limit: LISTED });
    return render(c, <BackfillsPage backfills={backfills} pipeline={pipeline} limit={LISTED} />);
  });

  app.get(ONE, async (c) => {
    const backfill = tidemark.backfill(c.req.param('id'));
    return render(c, <BackfillPage backfill={await backfill.show()} stages={await backfill.stages()} />);
  });

  app.get(`${ONE}/diff`, async (c) => {
    const backfill = tidemark.backfill(c.req.param('id'));
    const { sum } = await readFields(c);
    return render(c, <DiffPage backfill={await backfill.show()} diff={await backfill.diff()} sum={sum} />);
  });

  app.on('POST', [ONE, `${ONE}/diff`], async (c) => {
    const id = c.req.param('id');
    const fields = await readFields(c);
    const action = actionOf(fields, ['pause', 'resume', 'cancel', 'retry', 'publish', 'discard', 'undo']);
    await tidemark.backfill(id)[action]({ actor: c.var.actor, reason: fields.reason });
    return c.redirect(paths.backfill(id), 303);
  });

  return app;
}
