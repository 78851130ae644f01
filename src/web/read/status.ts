import type { PipelineInfo, PipelineStatus } from '../../core/api/status.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { findPipeline } from '../../core/define/config.js';
import { SECOND } from '../../core/time/duration.js';
import { UNITS } from '../../core/time/units.js';

/** A page reads no more than about this many, so that a `since` centuries back can't stall the server. */
const MOST_PARTITIONS = 100_000;
const MANY_PARTITIONS = 10_000;
const REUSE_FOR = 15 * SECOND;

export function readStatus(
  tidemark: Tidemark,
  { name, each }: PipelineInfo,
  only?: string[],
): Promise<PipelineStatus> {
  const { calendar } = findPipeline(tidemark.config, name);
  const members = (only ?? each?.members)?.length || 1;
  const earliest = Date.now() - (MOST_PARTITIONS / members) * UNITS[calendar.unit].longest;
  const from = earliest > calendar.first.start ? calendar.at(earliest).key : undefined;
  return tidemark.status(name, { from, only });
}

/** Years of hours take about a second to read, so one reading of those serves the next few clicks too. */
export function statusReader(
  tidemark: Tidemark,
): (info: PipelineInfo, member?: string) => Promise<PipelineStatus> {
  const recent = new Map<string, PipelineStatus>();
  return async (info, member) => {
    const name = JSON.stringify([info.name, member]);
    const status = recent.get(name) ?? (await readStatus(tidemark, info, member ? [member] : undefined));
    if (status.partitions.length > MANY_PARTITIONS && !recent.has(name)) {
      recent.set(name, status);
      setTimeout(() => recent.delete(name), REUSE_FOR).unref();
    }
    return status;
  };
}
