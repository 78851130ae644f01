import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { pages } from '../support/pipelines.js';
import { startProject } from '../support/project.js';
import { startSource } from '../support/source.js';

const CONFIG = fileURLToPath(new URL('restarts.config.ts', import.meta.url));
const DAY = '2025-01-01';

test('a step that is killed far into its pages replays them and goes on', async () => {
  const source = await startSource(pages(400));
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: source.url } });
  const worker = await project.spawnWorker();
  const load = project.load('long', DAY);
  await source.received(350);
  worker.kill('SIGKILL');
  await project.spawnWorker();

  expect(await load).toMatchObject({ state: 'done' });
  expect(await project.query('select amount from long')).toEqual([{ amount: 400 }]);
  expect(source.log.length).toBeLessThanOrEqual(401);
});

test('a worker whose clock is two hours fast gets the grants of a quota that resets', async () => {
  const source = await startSource(pages(5));
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: source.url } });
  const fastClock = 'const{now}=Date;Date.now=()=>now()+72e5';
  await project.spawnWorker(CONFIG, { NODE_OPTIONS: `--import=data:text/javascript,${fastClock}` });

  expect(await project.load('metered', DAY)).toMatchObject({ state: 'done', requests: 5 });
  expect(source.busiest(1000)).toBeLessThanOrEqual(4);
});
