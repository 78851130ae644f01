import { DateTime, Duration } from 'luxon';
import { DAY, HOUR, MINUTE, SECOND } from '../../core/time/duration.js';

function grainOf(ms: number): number {
  if (ms >= DAY) return HOUR;
  return ms >= HOUR ? MINUTE : SECOND;
}

/** A length of time in its two largest units, such as `1d 3h`. */
export function length(ms: number): string {
  if (ms < SECOND) return `${(ms / SECOND).toFixed(1)}s`;
  const grain = grainOf(ms);
  const parts = Duration.fromMillis(Math.round(ms / grain) * grain, { locale: 'en-US' }).toFormat(
    "d'd' h'h' m'm' s's'",
  );
  return parts.replace(/\b0\w ?/g, '').trim();
}

/** An instant with its zone, which by default is the reader's. Seconds show when it is minutes away. */
export function instant(at: string, zone?: string): string {
  const time = DateTime.fromISO(at, { zone, locale: 'en-US' });
  const isNear = Math.abs(time.toMillis() - Date.now()) < 10 * MINUTE;
  return time.toFormat(`yyyy-MM-dd HH:mm${isNear ? ':ss' : ''} ZZZZ`);
}

/** An instant in a table, where all must be equally wide. */
export function timestamp(at: string): string {
  return DateTime.fromISO(at, { locale: 'en-US' }).toFormat('yyyy-MM-dd HH:mm:ss ZZZZ');
}

export function fromNow(at: string): string {
  const ahead = Date.parse(at) - Date.now();
  if (Math.abs(ahead) < SECOND) return 'now';
  return ahead > 0 ? `in ${length(ahead)}` : `${length(-ahead)} ago`;
}

export function moment(at: string, zone?: string): string {
  return `${instant(at, zone)} (${fromNow(at)})`;
}
