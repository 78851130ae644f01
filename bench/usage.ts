import { readdirSync, readFileSync } from 'node:fs';

function childrenOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`)
    .flatMap((thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8').match(/\d+/g) ?? [])
    .map(Number);
}

/** The proportional set size of a process and its descendants, in MB: pages that they share count once. */
function pss(pid: number): number {
  try {
    const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))![1]) / 1024;
    return childrenOf(pid).reduce((sum, child) => sum + pss(child), own);
  } catch {
    // It, or one of its threads, ended while it was being read.
    return 0;
  }
}

/** Samples processes while `work` runs. Returns the peak of each, and of their sum. */
export async function peakMemory(
  pids: number[],
  work: () => Promise<unknown>,
): Promise<{ each: number[]; sum: number }> {
  const peak = { each: pids.map(() => 0), sum: 0 };
  const sample = (): void => {
    const now = pids.map(pss);
    peak.each = now.map((size, index) => Math.max(size, peak.each[index]!));
    peak.sum = Math.max(
      peak.sum,
      now.reduce((sum, size) => sum + size),
    );
  };
  const sampler = setInterval(sample, 1000);
  await work().finally(() => clearInterval(sampler));
  sample();
  if (peak.each.includes(0)) throw new Error(`Could not read the memory of ${pids.join(' and ')} in /proc`);
  return peak;
}
