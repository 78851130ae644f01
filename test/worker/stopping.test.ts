import { expect, test } from 'vitest';
import { amounts } from '../support/pipelines.js';
import { startProject } from '../support/project.js';

test('a worker that has stopped leaves no async storage behind, to be copied into every promise', async () => {
  const project = await startProject([amounts(() => 1)], { workers: 0 });
  async function slotsAfterAWorker() {
    const worker = await project.startWorker();
    await project.load('amounts');
    await worker.stop();
    return Object.getOwnPropertySymbols(Promise.resolve()).length;
  }
  const first = await slotsAfterAWorker();
  expect(await slotsAfterAWorker()).toBe(first);
});
