// Everything that the overview and the metrics know of pipelines is read here.
import type { PipelineInfo, PipelineStatus, Problem } from '../../core/api/reports.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { readStatus } from './status.js';

export interface PipelineView {
  info: PipelineInfo;
  status: PipelineStatus;
  /** What `check` finds wrong with it. */
  problems: Problem[];
  /** Set when it is narrowed to one. */
  member?: string | undefined;
}

const NEWEST_KEPT = 21;

/** In the config's order. Each status counts all its partitions, and lists only the newest. */
export async function readOverview(tidemark: Tidemark): Promise<PipelineView[]> {
  const [{ pipelines }, { problems }] = await Promise.all([tidemark.list(), tidemark.check()]);
  const views: PipelineView[] = [];
  for (const info of pipelines) {
    const status = await readStatus(tidemark, info);
    status.partitions = status.partitions.slice(-NEWEST_KEPT * (info.each?.members.length ?? 1));
    views.push({ info, status, problems: problems.filter(({ pipeline }) => pipeline === info.name) });
  }
  return views;
}
