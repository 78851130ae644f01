// How a pipeline is doing, in a few words, and how urgently that needs a look.
import type { PartitionState } from '../core/api/reports.js';
import type { PipelineView } from './read/overview.js';

export interface Verdict {
  /** The state whose colour and shape it borrows. */
  state: PartitionState;
  label: string;
}

/** Judged on the partition that is due and those after it, so loading an old one never hides a late one. */
export function verdictOn({ info, status, problems }: PipelineView): Verdict {
  const { due, newestLoaded, partitions } = status;
  if (!info.deployed) return { state: 'missing', label: 'Not deployed' };
  const overdue = problems.findLast(({ kind }) => kind === 'overdue');
  if (overdue) return { state: 'failed', label: `${overdue.key} is overdue` };

  const latest = due ? partitions.filter(({ key }) => key >= due.key) : partitions;
  const failed = latest.findLast(({ state }) => state === 'failed');
  if (failed) return { state: 'failed', label: `${failed.key} failed` };
  if (!newestLoaded) return { state: 'missing', label: 'Nothing loaded' };
  if (due && !due.loaded)
    return { state: info.schedule ? 'waiting' : 'missing', label: `${due.key} not loaded yet` };
  const stale = latest.findLast(({ state }) => state === 'stale');
  if (stale) return { state: 'stale', label: `${stale.key} is stale` };
  return { state: 'done', label: 'Up to date' };
}

/** Most urgent first. Missing history is no trouble, since nobody may ever want it. */
const TROUBLES: ((view: PipelineView) => boolean)[] = [
  ({ problems }) => problems.some(({ kind }) => kind === 'overdue'),
  ({ problems }) => problems.length > 0,
  ({ status }) => status.counts.failed > 0,
  ({ info }) => !info.deployed,
  ({ status }) => status.counts.stale > 0,
  ({ info }) => info.schedule?.paused === true,
];

export function isTroubled(view: PipelineView): boolean {
  return TROUBLES.some((has) => has(view));
}

/** Pipelines that are equally well keep their order. */
export function troubleFirst(views: PipelineView[]): PipelineView[] {
  const rank = (view: PipelineView): number =>
    isTroubled(view) ? TROUBLES.findIndex((has) => has(view)) : TROUBLES.length;
  return views.toSorted((a, b) => rank(a) - rank(b));
}
