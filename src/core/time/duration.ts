import { InputError } from '../errors.js';
import { quote } from '../text.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };

/** Reads `90s`, `5m`, `24h` or `7d` as milliseconds. A day is always 24 hours. */
export function parseDuration(text: string): number {
  const [, amount, unit] = /^(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (!unit) throw new InputError(`Expected a duration such as 90s, 5m, 24h or 7d, got ${quote(text)}`);
  return Math.round(Number(amount) * UNITS[unit as keyof typeof UNITS]);
}

/** The inverse of `parseDuration`, in the largest unit that is exact. */
export function formatDuration(ms: number): string {
  if (ms === DAY) return '24h';
  const [unit, size] = Object.entries(UNITS).find(([, size]) => ms >= size && ms % size === 0) ?? ['ms', 1];
  return `${ms / size}${unit}`;
}
