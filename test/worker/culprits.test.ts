import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { gate, startProject } from '../support/project.js';
import { startSource } from '../support/source.js';

const CONFIG = fileURLToPath(new URL('culprits.config.ts', import.meta.url));
const DAY = '2025-01-01';

/** Runs a harmful step beside an innocent one, on a worker that is started again whenever it dies. */
async function besideAnInnocent(name: string) {
  const released = gate();
  const source = await startSource(() => released.opened.then(() => 7));
  const project = await startProject(CONFIG, { workers: 0, env: { SOURCE_URL: source.url } });
  const spawn = () => project.spawnWorker(CONFIG, { NODE_OPTIONS: '--max-old-space-size=250' });
  let worker = await spawn();
  const innocent = await project.tidemark.trigger('innocent', { keys: [DAY] });
  await source.received(1);

  const culprit = project.load(name, DAY);
  let deaths = 0;
  while (await Promise.race([once(worker, 'exit'), culprit.then(() => false)])) {
    deaths++;
    worker = await spawn();
  }
  released.open();
  expect(await innocent.result()).toMatchObject({ state: 'done' });
  return { error: (await culprit).failed[0]?.error, deaths };
}

test.for([
  ['streams', /^pull: ENOENT: no such file/, 0],
  ['rejects', /^pull: Timed out after 1s.*Forgotten/, 0],
  ['blocks', /^pull: It blocked its worker's event loop/, 0],
  ['leaks', /^pull: Its worker ran out of memory/, 2],
  ['floods', /^pull: Its worker ran out of memory/, 2],
  ['exits', /^pull: It ended its worker, with process.exit\(3\)/, 2],
] as const)(
  'a step that %s fails with its cause, and the one beside it finishes',
  async ([name, cause, deaths]) => {
    expect(await besideAnInnocent(name)).toEqual({ error: expect.stringMatching(cause), deaths });
  },
);
