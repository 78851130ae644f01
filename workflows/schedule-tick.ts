import { workflowInfo } from '@temporalio/workflow';
import type { TickInput, TickResult } from '../src/protocol.js';
import { bookkeeping } from './activities.js';

/** Hands a tick's partitions to a backfill and ends, so that a slow load never holds up the next tick. */
export async function scheduleTick({ pipeline }: TickInput): Promise<TickResult> {
  const { typedSearchAttributes, startTime } = workflowInfo();
  const scheduled = typedSearchAttributes.get({ name: 'TemporalScheduledStartTime', type: 'DATETIME' });
  return bookkeeping.handleTick.executeWithOptions({ summary: pipeline }, [
    { pipeline, nominalTime: (scheduled ?? startTime).getTime() },
  ]);
}
