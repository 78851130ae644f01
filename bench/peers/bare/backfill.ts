import { setTimeout as sleep } from 'node:timers/promises';
import { seconds } from '../../figure.js';
import { built, nextMessage, withStack } from '../../stack.js';
import { CONCURRENCY, SETTLE_MS } from '../../workload.js';
import type { ActivityKind } from './workflows.js';

/** Seconds that Temporal takes over the backfill's workflows when they do no work. */
export function bareBackfill(days: number, kind: ActivityKind): Promise<number> {
  return withStack(async (stack) => {
    await nextMessage(stack.startNode(built('peers/bare/worker.js')));
    await sleep(SETTLE_MS);
    const options = { workflowId: 'bare', taskQueue: 'bare', args: [days, CONCURRENCY, kind] };
    return stack.withClient(({ workflow }) => seconds(() => workflow.execute('allDays', options)));
  });
}
