import type { StepContext, StepOptions } from 'tidemark';
import { afterAll, beforeAll } from 'vitest';
import { amounts, days } from './pipelines.js';
import { openProject, type TestProject } from './project.js';

/** A step's work. `attempt` counts from 1. */
type Work = (context: StepContext, attempt: number) => unknown;

/** One project for a file's tests, each of which runs a step of its own on a day of its own. */
export function shareProject(step: StepOptions = {}) {
  const works = new Map<string, { work: Work; attempts: number }>();
  const loader = amounts(
    (context) => {
      const entry = works.get(context.partition.key)!;
      return entry.work(context, ++entry.attempts);
    },
    { retry: { retries: 1, delay: '1ms' }, concurrency: 8, step },
  );
  let project: TestProject;
  beforeAll(async () => void (project = await openProject([loader])));
  afterAll(() => project.close());

  async function start(work: Work) {
    const key = days(works.size + 1).to;
    works.set(key, { work, attempts: 0 });
    return { key, backfill: await project.tidemark.trigger(loader, { keys: [key] }) };
  }

  /** Gives the number that the step returned, or the run's error. */
  async function run(work: Work) {
    const { key, backfill } = await start(work);
    const { failed } = await backfill.result();
    const [row] = await project.query('select amount from amounts where day = $1', [key]);
    return failed[0]?.error ?? row.amount;
  }
  return { start, run, project: () => project };
}
