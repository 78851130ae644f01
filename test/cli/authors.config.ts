import { daily, defineConfig, pipeline, quota, RateLimited, table } from 'tidemark';
import { z } from 'zod';

const visits = pipeline('visits', {
  partitions: daily({ since: '2025-01-01' }),
  each: { site: ['north', 'south'] },
  params: z.object({ count: z.int().default(1), refuse: z.boolean().default(false) }),
}).replace(
  table('visits', { partitionColumn: 'day', columns: { site: 'text', page: 'text', note: 'text?' } }),
  async ({ params, fetch, log }) => {
    if (params.refuse) throw new RateLimited('Slow down', { retryAfter: '5d' });
    const page = await (await fetch('data:,home')).text();
    log.info('read\nforged line', { page });
    return Array.from({ length: params.count }, () => ({ page }));
  },
  { quota: quota('stats', { limit: 10, per: '1h', perMember: true }), checks: { minRows: 1 } },
);

export default defineConfig({ pipelines: [visits] });
