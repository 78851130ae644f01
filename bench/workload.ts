// The backfill that Tidemark and every peer do: for each day, fetch one JSON answer and replace one row.
import { iso } from '../src/core/text.js';
import { DAY } from '../src/core/time/duration.js';
import type { Stack } from './stack.js';

export const DAYS = 546;
export const CONCURRENCY = 8;
const LAST_DAY = Date.UTC(2026, 5, 30);

/** Lets a new worker's start-up pass, as the peers' harness does. */
export const SETTLE_MS = 3000;

export function lastDays(count: number): string[] {
  return Array.from({ length: count }, (_, index) => iso(LAST_DAY - (count - 1 - index) * DAY).slice(0, 10));
}

export async function requireRowForEachDay({ query }: Stack, table: string, days: number): Promise<void> {
  const [loaded] = await query<{ rows: number; days: number }>(
    `select count(*) as rows, count(distinct day) as days from ${table} where payload ->> 'day' = day::text`,
  );
  if (loaded!.rows === days && loaded!.days === days) return;
  throw new Error(`Expected a row for each of ${days} days, got ${JSON.stringify(loaded)}`);
}
