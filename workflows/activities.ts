import { CancellationScope, proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../src/protocol.js';

// Temporal retries only lost workers and connections, and does so promptly and without end.
// A step's own errors come back as outcomes, and the database counts both kinds against their caps.
const retry = { initialInterval: '1s', backoffCoefficient: 1.5, maximumInterval: '5s' } as const;

// The activity keeps the step's own timeout, which leaves out waits for quota.
const LONGEST_STEP = '30d';

export const steps = proxyActivities<Pick<Activities, 'runStep'>>({
  startToCloseTimeout: LONGEST_STEP,
  retry,
});

export const bookkeeping = proxyActivities<Omit<Activities, 'runStep'>>({
  startToCloseTimeout: '15s',
  retry,
});

// A local activity asks nothing of the server, which makes it several times cheaper. It gets one try:
// retries would fill the history during an outage, where an ordinary activity's leave no trace.
const once = { maximumAttempts: 1 };

export const localSteps = proxyLocalActivities<Pick<Activities, 'runStep'>>({
  startToCloseTimeout: LONGEST_STEP,
  retry: once,
});

export const localBookkeeping = proxyLocalActivities<Omit<Activities, 'runStep'>>({
  startToCloseTimeout: '15s',
  retry: once,
});

/** The result of a local activity, or undefined if it failed and an ordinary one should take over. */
export async function unlessLost<T>(local: Promise<T>): Promise<T | undefined> {
  try {
    return await local;
  } catch (error) {
    if (CancellationScope.current().consideredCancelled) throw error;
    return undefined;
  }
}
