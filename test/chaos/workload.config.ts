// Two pipelines on one quota. Their rows say which run wrote them, and from which edition of the source.
import { daily, defineConfig, pipeline, quota, table } from 'tidemark';
import { z } from 'zod';

export const PIPELINES = ['orders', 'refunds'];
export const CONCURRENCY = 3;
export const PAGES = 3;
export const ROWS_PER_PAGE = 100;

// The margin is wide because the source shares a busy machine, and may be slow to note an arrival.
export const api = quota('api', { limit: 18, reserve: 3, per: '2s', margin: '1s' });

/** Where a worker calls the source: for a page, just before its write, and inside the write's transaction. */
export type Point = 'page' | 'write' | 'transaction';

const page = z.object({ edition: z.int(), positions: z.array(z.int()), more: z.boolean() });

function call(send: typeof fetch, point: Point, query: Record<string, string>) {
  // A kept answer is found by its request, which must therefore be the same on every worker.
  return send(`${process.env.SOURCE_URL}/${point}?${new URLSearchParams(query)}`, {
    headers: { 'x-trace-pid': String(process.pid) },
  });
}

const loader = (name: string) =>
  pipeline(name, {
    partitions: daily({ since: '2025-01-01' }),
    concurrency: CONCURRENCY,
    retry: { retries: 50, delay: '200ms' },
  })
    .step(
      'pull',
      async ({ fetch, partition: { key }, run }) => {
        const pages: z.infer<typeof page>[] = [];
        while (pages.at(-1)?.more ?? true) {
          const response = await call(fetch, 'page', { name, key, run: run.id, page: String(pages.length) });
          if (!response.ok) throw new Error(`The source answered ${response.status}`);
          pages.push(page.parse(await response.json()));
        }
        return { edition: pages[0].edition, positions: pages.flatMap(({ positions }) => positions) };
      },
      { quota: api, timeout: '5s' },
    )
    .replace(
      // It has no key, so that nothing but the engine keeps duplicates out.
      table(name, {
        partitionColumn: 'day',
        columns: { run: 'text', edition: 'integer', position: 'integer' },
      }),
      async ({ partition: { key }, run, results: { pull } }) => {
        await call(fetch, 'write', { name, key, run: run.id });
        return pull.positions.map((position) => ({ run: run.id, edition: pull.edition, position }));
      },
      { timeout: '5s', checks: { custom: { held: async () => (await call(fetch, 'transaction', {})).ok } } },
    );

export default defineConfig({ pipelines: PIPELINES.map(loader) });
