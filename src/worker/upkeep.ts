import { setTimeout as sleep } from 'node:timers/promises';
import type { Dependencies } from '../../activities/dependencies.js';
import { followUpstreams } from '../../activities/follow-upstream.js';
import { followTemporal } from '../../activities/handle-tick.js';
import { DAY, MINUTE } from '../core/time/duration.js';
import type { Problem } from '../core/api/reports.js';
import { plural, someOf } from '../core/text.js';
import { describeError } from '../core/errors.js';
import { ticksOwed } from '../core/time/ticks.js';
import { raiseAlert } from '../store/alerts.js';
import { unfinishedBackfills } from '../store/backfills.js';
import { now as readClock } from '../store/database.js';
import { pruneGrants } from '../store/quotas.js';
import { lockSchedule, readSchedules, writeOffTicks } from '../store/schedules.js';
import { deliverAlerts } from './alerts.js';
import { findAllProblems } from '../project/problems.js';
import type { Temporal } from '../project/temporal.js';

export interface Chore {
  name: string;
  every: number;
  work: () => Promise<unknown>;
}

/** What every worker does on the side. Each chore looks at the state and mends it, so any number may run at once. */
export function upkeepChores(dependencies: Dependencies, temporal: Temporal): Chore[] {
  const { config, db, logger } = dependencies;
  const { quickUpkeep, slowUpkeep } = dependencies.timing;
  return [
    { name: 'wake runs', every: quickUpkeep, work: () => temporal.wakeRuns() },
    { name: 'follow upstreams', every: quickUpkeep, work: () => followUpstreams(dependencies) },
    { name: 'end stray workflows', every: 6 * slowUpkeep, work: () => temporal.wakeStrays() },
    { name: 'send alerts', every: quickUpkeep, work: () => deliverAlerts(db, config.alerts, logger) },
    {
      name: 'reconcile backfills',
      every: slowUpkeep,
      async work() {
        for (const backfill of await unfinishedBackfills(db)) await temporal.reconcile(backfill, 'worker');
      },
    },
    { name: 'record missed ticks', every: slowUpkeep, work: () => reviewSchedules(dependencies, 'late') },
    { name: 'follow pauses', every: MINUTE, work: () => reviewSchedules(dependencies, 'all') },
    { name: 'watch deadlines', every: slowUpkeep, work: () => raiseDeadlineAlerts(dependencies) },
    {
      name: 'prune grants',
      every: 10 * MINUTE,
      work: () => Promise.all(config.quotas.map((quota) => pruneGrants(db, quota))),
    },
  ];
}

export async function repeat(
  { name, every, work }: Chore,
  { logger }: Dependencies,
  signal: AbortSignal,
): Promise<void> {
  let wasFailing = false;
  while (!signal.aborted) {
    try {
      await work();
      wasFailing = false;
    } catch (error) {
      if (!wasFailing && !signal.aborted) logger.warn(`cannot ${name}: ${describeError(error)}`);
      wasFailing = true;
    }
    await sleep(every, undefined, { signal }).catch(() => {});
  }
}

/** After an outage of the server, Temporal drops late ticks without a trace, so they are worked out from the cron. */
async function reviewSchedules(
  { config, db, workflows }: Dependencies,
  which: 'late' | 'all',
): Promise<void> {
  const schedules = await readSchedules(db);
  for (const pipeline of config.pipelines) {
    const seen = schedules.get(pipeline.name);
    if (!seen) continue;
    if (which === 'late' && ticksOwed(pipeline.calendar, seen, Date.now() - seen.catchupWindow).length === 0)
      continue;
    await db.transaction(async (session) => {
      const locked = await lockSchedule(session, pipeline.name);
      if (!locked) return;
      const now = await readClock(session);
      const schedule = await followTemporal(session, workflows, pipeline, locked, now);
      await writeOffTicks(session, pipeline, schedule, now - schedule.catchupWindow);
    });
  }
}

async function raiseDeadlineAlerts({ config, db }: Dependencies): Promise<void> {
  const watched = config.pipelines.filter(({ deadline }) => deadline);
  if (watched.length === 0) return;
  // Older ticks have had their alerts, or a missed tick's.
  const problems = await findAllProblems(db, watched, 2 * DAY);
  // One alert for a partition, however many of its members are late.
  const overdue = new Map<string, Problem[]>();
  for (const problem of problems.filter(({ kind }) => kind === 'overdue')) {
    const id = `${problem.pipeline}:${problem.key}`;
    overdue.set(id, [...(overdue.get(id) ?? []), problem]);
  }
  for (const [id, late] of overdue) {
    const { pipeline, key, message } = late[0]!;
    const members = late.flatMap(({ member }) => member ?? []);
    const whose =
      members.length > 0 ? ` for ${plural(members.length, 'member')}: ${someOf(members, 10)}` : '';
    await raiseAlert(db, {
      id,
      kind: 'deadline_missed',
      pipeline,
      text: `${pipeline}: ${key} ${message}${whose}`,
    });
  }
}
