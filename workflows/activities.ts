import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../src/protocol.js';

// Temporal retries only lost workers and connections, and does so promptly and without end.
// A step's own errors come back as outcomes, and the database counts both kinds against their caps.
const retry = { initialInterval: '1s', backoffCoefficient: 1.5, maximumInterval: '5s' } as const;

export const steps = proxyActivities<Pick<Activities, 'runStep'>>({
  heartbeatTimeout: '12s',
  // The activity keeps the step's own timeout, which leaves out waits for quota.
  startToCloseTimeout: '30d',
  retry,
});

export const bookkeeping = proxyActivities<Omit<Activities, 'runStep'>>({
  startToCloseTimeout: '15s',
  retry,
});
