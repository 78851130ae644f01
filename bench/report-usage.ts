// Loaded into a process with `--import`, it says what that has used: when asked, and when it ends.
import { writeSync } from 'node:fs';

export interface Usage {
  cpuSeconds: number;
  peakMb: number;
}

function usage(): Usage {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  return { cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMb: maxRSS / 1024 };
}

if (process.send) process.on('message', () => process.send!(usage()));
else process.on('exit', () => writeSync(2, `\n${JSON.stringify(usage())}`));
