import { expectations, findProblems } from '../core/plan/expectations.js';
import type { Pipeline } from '../core/define/pipeline.js';
import type { Problem } from '../core/api/reports.js';
import { extentOf } from '../core/plan/selection.js';
import { now as readClock, type Db } from '../store/database.js';
import { readLedger } from '../store/ledger.js';
import { registrations } from '../store/pipelines.js';
import { readSchedules, readTicks } from '../store/schedules.js';

/** Judges routine work from the database alone, so that it works when Temporal or the workers are down. */
export async function findAllProblems(
  db: Db,
  pipelines: readonly Pipeline[],
  lookBack = Infinity,
): Promise<Problem[]> {
  const [now, known, schedules] = [await readClock(db), await registrations(db), await readSchedules(db)];
  const problems: Problem[][] = [];
  for (const pipeline of pipelines) {
    const { name } = pipeline;
    const deployedAt = known.get(name)?.deployedAt;
    if (deployedAt === undefined) continue;
    const ticks = await readTicks(db, name, Math.max(now - lookBack, 0));
    const expected = expectations(pipeline, { deployedAt, schedule: schedules.get(name), ticks }, now);
    if (expected.length === 0) continue;
    const range = extentOf(expected.map(({ period }) => period));
    const ledger = await readLedger(db, [pipeline], { range, now, isDirect: true });
    problems.push(findProblems(pipeline, expected, ledger));
  }
  return problems.flat();
}
