import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import type { Tidemark } from '../runtime/api.js';
import { collectMetrics } from './metrics.js';

export function createApp(tidemark: Tidemark, token: string | undefined): Hono {
  const app = new Hono();
  app.get('/healthz', (c) =>
    tidemark.backfills({ active: true, limit: 1 }).then(
      () => c.json({ ok: true }),
      () => c.json({ ok: false }, 503),
    ),
  );
  if (token) app.use(bearerAuth({ token }));
  app.get('/metrics', async (c) => {
    const registry = await collectMetrics(tidemark);
    return c.body(await registry.metrics(), 200, { 'Content-Type': registry.contentType });
  });
  return app;
}
