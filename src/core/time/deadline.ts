import type { Calendar, Period } from './calendar.js';
import { DAY, HOUR, MINUTE, parseDuration } from './duration.js';
import { InputError } from '../errors.js';
import type { Deadline } from '../define/pipeline.js';
import { quote } from '../text.js';
import { floorTo } from './units.js';
import { Zone } from './zone.js';

export function parseDeadline(text: string, zone: string): Deadline {
  const [, hour, minute] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(text) ?? [];
  if (hour) return { text, zone, timeOfDay: Number(hour) * HOUR + Number(minute) * MINUTE };
  if (/^[\d.]+[a-z]+$/.test(text) && !/[ap]m$/.test(text)) return { text, after: parseDuration(text) };
  throw new InputError(`Expected a local time such as 09:00 or a duration such as 6h, got ${quote(text)}`);
}

/** A deadline counts from a partition's end, or for a snapshot from its start. */
export function dueAt(calendar: Calendar, deadline: Deadline, period: Period): number {
  const from = calendar.snapshot ? period.start : period.end;
  if ('after' in deadline) return from + deadline.after;
  const zone = Zone.named(deadline.zone);
  const sameDay = floorTo(zone.wallTimeAt(from), DAY) + deadline.timeOfDay;
  const due = zone.firstInstantOf(sameDay);
  return due > from ? due : zone.firstInstantOf(sameDay + DAY);
}

/** The newest partition whose deadline has passed. With no deadline, the newest complete one. */
export function duePartition(
  calendar: Calendar,
  deadline: Deadline | undefined,
  now: number,
): Period | undefined {
  let period = calendar.newestComplete(now);
  while (period && deadline && dueAt(calendar, deadline, period) > now) {
    period = period.start > calendar.first.start ? calendar.before(period) : undefined;
  }
  return period;
}
