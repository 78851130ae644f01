import type { PipelineStatus } from '../../core/api/reports.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { findPipeline } from '../../core/define/config.js';
import { SECOND } from '../../core/time/duration.js';
import { UNITS } from '../../core/time/units.js';

/** A page reads no more than about this many, so that a `since` centuries back can't stall the server. */
const MOST_PARTITIONS = 100_000;
const MANY_PARTITIONS = 10_000;
const REUSE_FOR = 15 * SECOND;

export function readStatus(tidemark: Tidemark, name: string): Promise<PipelineStatus> {
  const { calendar } = findPipeline(tidemark.config, name);
  const earliest = Date.now() - MOST_PARTITIONS * UNITS[calendar.unit].longest;
  return tidemark.status(name, earliest > calendar.first.start ? { from: calendar.at(earliest).key } : {});
}

/** Years of hours take about a second to read, so one reading of those serves the next few clicks too. */
export function statusReader(tidemark: Tidemark): (pipeline: string) => Promise<PipelineStatus> {
  const recent = new Map<string, PipelineStatus>();
  return async (pipeline) => {
    const status = recent.get(pipeline) ?? (await readStatus(tidemark, pipeline));
    if (status.partitions.length > MANY_PARTITIONS && !recent.has(pipeline)) {
      recent.set(pipeline, status);
      setTimeout(() => recent.delete(pipeline), REUSE_FOR).unref();
    }
    return status;
  };
}
