import { readFileSync } from 'node:fs';

/** Proportional set size in MB: shared pages count once over the processes that share them. */
function pss(pid: number): number {
  return Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))![1]) / 1024;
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
  return peak;
}
