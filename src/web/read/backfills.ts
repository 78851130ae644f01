import type { BackfillSummary } from '../../core/api/backfills.js';
import type { Tidemark } from '../../core/api/tidemark.js';

const ENDED_SHOWN = 8;

/** Those that are in progress, and a few that have ended. */
export async function recentBackfills(tidemark: Tidemark, pipeline?: string): Promise<BackfillSummary[]> {
  const active = await tidemark.backfills({ pipeline, active: true });
  const { backfills } = await tidemark.backfills({ pipeline, limit: active.backfills.length + ENDED_SHOWN });
  return backfills;
}
