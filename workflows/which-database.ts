import { localBookkeeping } from './activities.js';

/** Says which database this task queue's workers serve. It needs no slot, so a busy worker answers too. */
export function whichDatabase(): Promise<string> {
  return localBookkeeping.whichDatabase();
}
