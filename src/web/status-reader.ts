import { SECOND } from '../core/time/duration.js';
import type { PipelineStatus } from '../core/api/reports.js';
import type { Tidemark } from '../core/api/tidemark.js';

const MANY_PARTITIONS = 10_000;
const REUSE_FOR = 15 * SECOND;

/** Years of hours take about a second to read, so one reading of those serves the next few clicks too. */
export function statusReader(tidemark: Tidemark): (pipeline: string) => Promise<PipelineStatus> {
  const recent = new Map<string, PipelineStatus>();
  return async (pipeline) => {
    const status = recent.get(pipeline) ?? (await tidemark.status(pipeline));
    if (status.partitions.length > MANY_PARTITIONS && !recent.has(pipeline)) {
      recent.set(pipeline, status);
      setTimeout(() => recent.delete(pipeline), REUSE_FOR).unref();
    }
    return status;
  };
}
