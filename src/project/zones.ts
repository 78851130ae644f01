// Temporal fires ticks by its zone data, and Node.js works out their partitions by its own.
import { msToTs, tsToMs } from '@temporalio/common';
import type { Pipeline } from '../core/define/pipeline.js';
import { iso } from '../core/text.js';
import type { Cron } from '../core/time/cron.js';
import { DAY } from '../core/time/duration.js';
import { canonicalZone, Zone } from '../core/time/zone.js';
import { workflowIds } from '../protocol.js';
import type { Temporal } from './temporal.js';

/** Long enough to see both changes of the clock. */
const HORIZON = 366 * DAY;
const MOST_PAGES = 10;

/** A warning for each zone in which the two would disagree about a tick of the coming year. */
export async function compareZoneData(
  temporal: Temporal,
  scheduled: readonly Pipeline[],
  now: number,
): Promise<string[]> {
  const warnings: string[] = [];
  for (const [zone, { name, schedule }] of witnesses(scheduled)) {
    const { cron } = schedule!;
    const tick = await firstUnexpectedTick(temporal, name, cron, now);
    if (tick === undefined) continue;
    const reading = iso(Zone.named(zone).wallTimeAt(tick)).slice(11, 16);
    warnings.push(
      `Temporal and Node.js have different rules for ${zone}. Temporal will fire ${name} ('${cron.text}') at ` +
        `${iso(tick)}, which Node.js takes for ${reading} there, so ticks would be reported as missed. ` +
        `Node.js ${process.versions.node} has zone data ${process.versions.tz}. If the rules have changed since, ` +
        "update Node.js, here and for the workers; if not, update the zone data of Temporal's server.",
    );
  }
  return warnings;
}

/** For each zone, the schedule that fires least often in a day, since a shifted hour shows best in that one. */
function witnesses(scheduled: readonly Pipeline[]): Map<string, Pipeline> {
  const perDay = ({ schedule }: Pipeline): number =>
    schedule!.cron.hours.length * 60 + schedule!.cron.minutes.length;
  const rarestLast = scheduled.toSorted((a, b) => perDay(b) - perDay(a));
  const byZone = new Map(
    rarestLast.map((pipeline) => [canonicalZone(pipeline.schedule!.cron.zone), pipeline]),
  );
  byZone.delete('UTC');
  return byZone;
}

async function firstUnexpectedTick(
  temporal: Temporal,
  pipeline: string,
  cron: Cron,
  now: number,
): Promise<number | undefined> {
  let from = now;
  for (let page = 0; page < MOST_PAGES; page++) {
    const { startTime } = await temporal.call(({ workflowService, options }) =>
      workflowService.listScheduleMatchingTimes({
        namespace: options.namespace,
        scheduleId: workflowIds.schedule(temporal.project, pipeline),
        startTime: msToTs(from),
        endTime: msToTs(now + HORIZON),
      }),
    );
    const ticks = startTime.map(tsToMs).filter((tick) => tick > from);
    if (ticks.length === 0) break;
    const expected = new Set(cron.ticks(from, ticks.at(-1)));
    const unexpected = ticks.find((tick) => !expected.has(tick));
    if (unexpected !== undefined) return unexpected;
    from = ticks.at(-1)!;
  }
  return undefined;
}
