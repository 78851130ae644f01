// The least that Temporal can do for the same shape of work: a child for each day, with two empty activities.
import { executeChild, proxyActivities } from '@temporalio/workflow';

const { empty } = proxyActivities<{ empty: () => Promise<void> }>({ startToCloseTimeout: '1m' });

export async function day(): Promise<void> {
  await empty();
  await empty();
}

export async function allDays(count: number, concurrency: number): Promise<void> {
  let started = 0;
  const lane = async (): Promise<void> => {
    while (started < count) await executeChild(day, { workflowId: `day-${started++}` });
  };
  await Promise.all(Array.from({ length: concurrency }, lane));
}
