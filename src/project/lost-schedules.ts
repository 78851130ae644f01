import { someOf } from '../core/text.js';
import { workflowIds } from '../protocol.js';
import type { Temporal } from './temporal.js';

/** Up to this many are asked for one by one. Temporal's list takes fewer calls, but lags by a moment. */
export const FEW_SCHEDULES = 25;

/** Whether each of these pipelines' schedules is paused. One that Temporal doesn't have is left out. */
export async function findSchedules(temporal: Temporal, names: string[]): Promise<Map<string, boolean>> {
  const found = new Map<string, boolean>();
  if (names.length <= FEW_SCHEDULES) {
    const states = await Promise.all(names.map((name) => temporal.isSchedulePaused(name)));
    for (const [index, paused] of states.entries())
      if (paused !== undefined) found.set(names[index]!, paused);
    return found;
  }
  const byId = new Map(names.map((name) => [workflowIds.schedule(temporal.project, name), name]));
  await temporal.call(async ({ schedule }) => {
    for await (const { scheduleId, state } of schedule.list()) {
      const name = byId.get(scheduleId);
      if (name !== undefined) found.set(name, state.paused);
    }
  });
  return found;
}

export function describeLoss(names: string[]): string {
  const subject =
    names.length === 1 ? `The schedule of ${names[0]} is` : `The schedules of ${someOf(names, 10)} are`;
  return `${subject} gone from Temporal, so no tick will come. Run 'tidemark deploy'.`;
}
