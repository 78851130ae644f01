import type { Activities } from '../src/protocol.js';
import { abandonRun } from '../src/store/runs.js';
import { closeBackfill, nextBatch } from './backfill.js';
import type { Dependencies } from './dependencies.js';
import { handleTick } from './handle-tick.js';
import { runStep } from './run-step.js';

export function createActivities(dependencies: Dependencies): Activities {
  return {
    runStep: (input) => runStep(dependencies, input),
    abandonRun: ({ run, error }) => abandonRun(dependencies.db, run, error),
    nextBatch: (input) => nextBatch(dependencies, input),
    closeBackfill: (input) => closeBackfill(dependencies, input),
    handleTick: (input) => handleTick(dependencies, input),
  };
}
