import { readdirSync, readFileSync } from 'node:fs';

function childrenOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`).flatMap((thread) => {
    try {
      return readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8').match(/\d+/g)?.map(Number) ?? [];
    } catch {
      // The thread has just ended, which must not make its whole process count as nothing.
      return [];
    }
  });
}

/** The proportional set size of a process and its descendants, in MB: pages that they share count once. */
function pss(pid: number): number {
  try {
    const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))![1]) / 1024;
    return childrenOf(pid).reduce((sum, child) => sum + pss(child), own);
  } catch {
    // It ended while it was being read.
    return 0;
  }
}

const TICKS_A_SECOND = 100;

/** The CPU time of a process and its descendants, those that have ended included. */
function cpuSeconds(pid: number): number {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
    const own = fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_A_SECOND;
    return childrenOf(pid).reduce((sum, child) => sum + cpuSeconds(child), own);
  } catch {
    return 0;
  }
}

/** Gives a function that says how many CPU-seconds each of these processes has used from now on. */
export function cpuMeter(pids: number[]): () => number[] {
  const before = pids.map(cpuSeconds);
  return () => pids.map((pid, index) => cpuSeconds(pid) - before[index]!);
}

/** Samples processes while `work` runs. Returns the peak of their sum. */
export async function peakMemory(pids: number[], work: () => Promise<unknown>): Promise<number> {
  const unread = new Set(pids);
  let peak = 0;
  const sample = (): void => {
    let sum = 0;
    for (const pid of pids) {
      const size = pss(pid);
      if (size > 0) unread.delete(pid);
      sum += size;
    }
    peak = Math.max(peak, sum);
  };
  const sampler = setInterval(sample, 1000);
  await work().finally(() => clearInterval(sampler));
  sample();
  if (unread.size > 0) throw new Error(`Could not read the memory of ${pids.join(' and ')} in /proc`);
  return peak;
}
