import { expect } from 'vitest';
import type { TestProject } from './project.js';

/** A cron that a test will never meet by itself. */
export const RARE = '0 0 29 2 *';

/** Fires a pipeline's schedule now, and resolves once a worker has handled the tick. */
export async function tick(project: TestProject, name: string) {
  const ticks = () => project.query('select from _tidemark.ticks where pipeline = $1', [name]);
  // A tick's time is a whole second, which has to come after all earlier ticks and reads.
  await project.query(`select pg_sleep_until(date_trunc('second', now()) + interval '1 second')`);
  const before = (await ticks()).length;
  await project.temporal.schedule.getHandle(`${name}@${project.id}`).trigger();
  await expect.poll(ticks).toHaveLength(before + 1);
}

/** A duration that, counted from the last midnight in UTC, runs out this many milliseconds from now. */
export const runningOutIn = (ms: number) => `${(Date.now() % 86_400_000) + ms}ms`;
