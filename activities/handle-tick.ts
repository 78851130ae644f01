import { Cron } from '../src/core/time/cron.js';
import { MINUTE } from '../src/core/time/duration.js';
import type { Pipeline } from '../src/core/define/pipeline.js';
import { extentOf, uniquePeriods } from '../src/core/plan/selection.js';
import { latestToken } from '../src/core/plan/ledger-view.js';
import { iso } from '../src/core/text.js';
import { lookbackOf, tickAt, type ScheduleState, type Tick } from '../src/core/time/ticks.js';
import type { TickInput, TickResult } from '../src/protocol.js';
import { createBackfill, findBackfill, newBackfillId, stageOf } from '../src/store/backfills.js';
import { now as readClock, type Session } from '../src/store/database.js';
import { readLedger } from '../src/store/ledger.js';
import * as schedules from '../src/store/schedules.js';
import type { Dependencies, Workflows } from './dependencies.js';

export async function handleTick(
  { config, db, workflows, logger }: Dependencies,
  { pipeline: name, nominalTime }: TickInput & { nominalTime: number },
): Promise<TickResult> {
  const result = await db.transaction(async (session): Promise<TickResult> => {
    const schedule = await schedules.lockSchedule(session, name);
    const earlier = await schedules.findTick(session, name, nominalTime);
    if (earlier) return { missed: earlier.missed, ...(earlier.backfill && { backfill: earlier.backfill }) };
    if (!schedule) return { missed: false };

    const pipeline = config.pipelines.find((pipeline) => pipeline.name === name);
    const now = await readClock(session);
    if (pipeline) return takeTick(session, workflows, pipeline, schedule, nominalTime, now);
    // A worker with the new config may take it, until it is too late anyway.
    if (now - nominalTime > schedule.catchupWindow) return { missed: true };
    throw new Error(`This worker's config has no pipeline '${name}'`);
  });

  const backfill = result.backfill && (await findBackfill(db, result.backfill));
  if (backfill) await workflows.launch(backfill);
  logger.info({ pipeline: name, tick: iso(nominalTime), ...result }, result.missed ? 'tick missed' : 'tick');
  return result;
}

async function takeTick(
  session: Session,
  workflows: Workflows,
  pipeline: Pipeline,
  schedule: ScheduleState,
  at: number,
  now: number,
): Promise<TickResult> {
  const { calendar } = pipeline;
  // Temporal's own schedule backfill can ask for the future. A minute allows for two servers' clocks.
  if (at > now + MINUTE) return { missed: false };

  // Anything else, such as "Trigger" in the Temporal UI, loads the newest partition and leaves the watermark.
  const isInTurn = at > schedule.tickedUntil && new Cron(schedule.cron, schedule.zone).firesAt(at);
  let tick = tickAt(calendar, at);
  if (isInTurn) {
    schedule = await followTemporal(session, workflows, pipeline, schedule, at - 1);
    // Ticks come in order, so an earlier one that hasn't come by now never will.
    schedule = await schedules.writeOffTicks(session, calendar, schedule, at - 1);
    if (!schedule.paused) tick = tickAt(calendar, at, schedule.watermark);
    await schedules.saveSchedule(session, {
      ...schedule,
      tickedUntil: at,
      watermark: Math.max(schedule.watermark, tick.end),
    });
  }

  if (now - at > schedule.catchupWindow) {
    await schedules.recordMissed(session, pipeline.name, calendar, [tick]);
    return { missed: true };
  }
  const backfill = await queueRuns(session, pipeline, tick, now);
  await schedules.recordTicks(session, pipeline.name, [tick], { missed: false, backfill });
  return { missed: false, ...(backfill && { backfill }) };
}

/** Takes over a pause or a resumption that someone made in Temporal itself. */
export async function followTemporal(
  session: Session,
  workflows: Workflows,
  { name, calendar }: Pipeline,
  schedule: ScheduleState,
  now: number,
): Promise<ScheduleState> {
  const paused = (await workflows.isSchedulePaused(name)) ?? schedule.paused;
  return schedules.notePaused(session, calendar, schedule, { actor: 'Temporal', reason: null, paused, now });
}

async function queueRuns(
  session: Session,
  pipeline: Pipeline,
  tick: Tick,
  now: number,
): Promise<string | undefined> {
  const lookback = lookbackOf(pipeline, tick);
  const periods = uniquePeriods([...lookback, ...pipeline.calendar.between(tick.start, tick.end)]);
  const ledger = await readLedger(session, [pipeline], extentOf(periods));
  const isTakenCareOf = (key: string): boolean =>
    ledger.record(pipeline, key).unfinished.some(({ live }) => live) ||
    (ledger.isLoaded(pipeline, key) && !lookback.some((period) => period.key === key));
  // Newest first: that is the one with a deadline.
  const wanted = periods.filter(({ key }) => !isTakenCareOf(key)).reverse();
  if (wanted.length === 0) return undefined;

  const { id } = await createBackfill(session, {
    id: newBackfillId('tick'),
    pipeline: pipeline.name,
    cause: 'schedule',
    stages: [stageOf(pipeline, pipeline.concurrency, {})],
    skipped: [],
    actor: 'schedule',
    reason: `tick of ${iso(tick.at)}`,
    maxFailures: 0,
    startsAt: Math.min(tick.at, now),
    runs: wanted.map((period) => ({
      ...period,
      stage: 0,
      live: true,
      replaces: latestToken(ledger.loads(pipeline, period.key)),
    })),
  });
  return id;
}
