// The least that Temporal can do for the same shape of work: a child for each day, with two empty activities.
import { executeChild, proxyActivities, proxyLocalActivities } from '@temporalio/workflow';

type Empty = { empty: () => Promise<void> };

const activities = {
  ordinary: proxyActivities<Empty>({ startToCloseTimeout: '1m' }),
  local: proxyLocalActivities<Empty>({ startToCloseTimeout: '1m' }),
};

export type ActivityKind = keyof typeof activities;

export async function day(kind: ActivityKind): Promise<void> {
  await activities[kind].empty();
  await activities[kind].empty();
}

export async function allDays(count: number, concurrency: number, kind: ActivityKind): Promise<void> {
  let started = 0;
  const lane = async (): Promise<void> => {
    while (started < count) await executeChild(day, { workflowId: `day-${started++}`, args: [kind] });
  };
  await Promise.all(Array.from({ length: concurrency }, lane));
}
