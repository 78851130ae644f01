import type { BackfillSummary } from '../../core/api/backfills.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { hasEnded } from '../../core/plan/roll-up.js';

const ENDED_SHOWN = 8;
const MOST_READ = 64;

/** A hold is in progress until it is published or discarded. */
export function isSettled(backfill: BackfillSummary): boolean {
  return hasEnded(backfill) && !(backfill.hold && backfill.fate === null);
}

/** Those that are in progress, which are listed first, and a few that have ended. */
export async function recentBackfills(tidemark: Tidemark, pipeline?: string): Promise<BackfillSummary[]> {
  for (let limit = 2 * ENDED_SHOWN; ; limit *= 2) {
    const { backfills } = await tidemark.backfills({ pipeline, limit });
    const wanted = backfills.filter((backfill) => !isSettled(backfill)).length + ENDED_SHOWN;
    if (wanted <= limit || limit >= MOST_READ) return backfills.slice(0, wanted);
  }
}
