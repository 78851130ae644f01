import { z } from 'zod';
import { DAY, SECOND } from '../time/duration.js';
import { floorTo } from '../time/units.js';
import * as v from '../validate.js';
import { Zone } from '../time/zone.js';

export interface QuotaOptions {
  limit: number;
  /** The window's length. It rolls, unless `resets` is given. */
  per: string;
  /** Requests that only live runs may use. */
  reserve?: number;
  /** Makes the windows follow this zone's clock: `24h` then resets at its midnight. */
  resets?: { zone: string };
  /** How long after its sending a request may reach the source. Default: 50ms and 3% of `per`, up to 5s. */
  margin?: string;
}

/** A budget of requests, shared by every step that names it. Durations are in milliseconds. */
export interface Quota {
  readonly kind: 'quota';
  readonly name: string;
  readonly limit: number;
  readonly per: number;
  readonly reserve: number;
  readonly resetZone: string | null;
  readonly margin: number;
}

const quotaOptions = v
  .options({
    limit: z.int().min(1),
    per: v.positiveDuration,
    reserve: z.int().min(0).default(0),
    resets: v.options({ zone: v.zone }).optional(),
    margin: v.duration.optional(),
  })
  .refine(({ limit, reserve }) => reserve < limit, {
    path: ['reserve'],
    error: 'Expected less than the limit, or no backfill could run',
  })
  .refine(({ per, resets }) => !resets || DAY % per === 0 || per === 7 * DAY, {
    path: ['per'],
    error: 'Expected a window that divides 24h, or 7d, since it resets by the clock',
  });

export function quota(name: string, options: QuotaOptions): Quota {
  v.validate('Quota name', v.name, name);
  const { limit, per, reserve, resets, margin } = v.validate(`Quota '${name}'`, quotaOptions, options);
  return {
    kind: 'quota',
    name,
    limit,
    per,
    reserve,
    resetZone: resets?.zone ?? null,
    margin: margin ?? Math.min(Math.round(50 + per * 0.03), 5 * SECOND),
  };
}

/** How much of a window a run may use. */
export function allowance({ limit, reserve }: Quota, live: boolean): number {
  return live ? limit : limit - reserve;
}

/** The first reset after an instant, for a quota with calendar windows. */
function nextReset(per: number, zone: Zone, instant: number): number {
  const wall = zone.wallTimeAt(instant);
  const nextWall = floorTo(wall, per) + per;
  const reset = zone.firstInstantOf(nextWall);
  // In an hour that the clock repeats, that wall time has already been passed once.
  return reset > instant ? reset : instant + nextWall - wall;
}

/** The resets on either side of an instant. The database picks among them by its own clock. */
export function resetsAround({ per, resetZone }: Quota, instant: number): number[] {
  const resets: number[] = [];
  if (!resetZone) return resets;
  for (let at = instant - 3 * per; at < instant + 3 * per; resets.push(at)) {
    at = nextReset(per, Zone.named(resetZone), at);
  }
  return resets;
}

/** When a request granted at `grantedAt` stops counting. `_tidemark.frees_at` is its twin in SQL. */
export function freesAt({ per, resetZone, margin }: Quota, grantedAt: number): number {
  return (resetZone ? nextReset(per, Zone.named(resetZone), grantedAt + margin) : grantedAt + per) + margin;
}

export function uniqueQuotas(quotas: readonly Quota[]): Quota[] {
  return [...new Map(quotas.map((quota) => [quota.name, quota])).values()];
}
