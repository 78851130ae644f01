import { DateTime } from 'luxon';
import { DAY, HOUR, MINUTE } from './duration.js';
import { InputError } from '../errors.js';
import { quote } from '../text.js';
import { UNITS, type Unit, type UnitRules } from './units.js';
import { Zone } from './zone.js';

/** A partition as the engine handles it: the instants [start, end), in epoch milliseconds. */
export interface Period {
  key: string;
  start: number;
  end: number;
}

/** A partition as a step sees it, in the calendar's zone. `end` is excluded. */
export interface Partition {
  key: string;
  start: DateTime<true>;
  end: DateTime<true>;
}

export interface CalendarOptions {
  /** The first key. It says which keys exist, and starts nothing. */
  since: string;
  /** An IANA time zone. The default is UTC, never the host's. */
  zone?: string;
  /** How long after its end a partition becomes complete. */
  settle?: string;
}

/** What `daily()` and its siblings return. `pipeline()` checks it, so that errors can name the pipeline. */
export interface Partitions extends CalendarOptions {
  unit: Unit;
}

export const hourly = (options: CalendarOptions): Partitions => ({ ...options, unit: 'hour' });
export const daily = (options: CalendarOptions): Partitions => ({ ...options, unit: 'day' });
/** ISO weeks, from Monday. */
export const weekly = (options: CalendarOptions): Partitions => ({ ...options, unit: 'week' });
export const monthly = (options: CalendarOptions): Partitions => ({ ...options, unit: 'month' });

/** Tiles time with partitions: each ends where the next one starts. */
export class Calendar {
  readonly first: Period;
  readonly #rules: UnitRules;
  readonly #zone: Zone;

  constructor(
    readonly unit: Unit,
    readonly zone: string,
    since: string,
    readonly settle = 0,
  ) {
    this.#rules = UNITS[unit];
    this.#zone = Zone.named(zone);
    this.first = this.parse(since);
  }

  /** The partition that holds an instant. */
  at(instant: number): Period {
    const wall = this.#rules.floor(this.#zone.wallTimeAt(instant));
    if (this.unit === 'hour') return this.#hourAt(instant, wall);
    const period = this.#periodOf(wall);
    // A clock that falls back across midnight shows yesterday again after today has begun.
    return instant < period.end ? period : this.#periodOf(this.#rules.next(wall));
  }

  /** The partitions that overlap [start, end), from the first one on. */
  between(start: number, end: number): Period[] {
    const periods: Period[] = [];
    for (let instant = Math.max(start, this.first.start); instant < end; instant = periods.at(-1)!.end) {
      periods.push(this.at(instant));
    }
    return periods;
  }

  before(period: Period): Period {
    return this.at(period.start - 1);
  }

  /** The end of the newest partition that is complete at `now`, whether or not `since` is that early. */
  completeUntil(now: number): number {
    return this.at(now - this.settle).start;
  }

  newestComplete(now: number): Period | undefined {
    const end = this.completeUntil(now);
    return end > this.first.start ? this.at(end - 1) : undefined;
  }

  parse(key: string): Period {
    const period = this.#find(key);
    if (period) return period;
    const expected = `Expected ${this.#rules.format}, got ${quote(key)}.`;
    if (this.#rules.pattern.test(key)) {
      const where = this.zone === 'UTC' ? '' : ` in ${this.zone}`;
      throw new InputError(`${expected} There is no such ${this.unit}${where}.`);
    }
    const meant = this.#guess(key);
    throw new InputError(`${expected} ${meant ? `Did you mean '${meant}'?` : 'The year comes first.'}`);
  }

  partition({ key, start, end }: Period): Partition {
    const local = (instant: number): DateTime<true> =>
      DateTime.fromMillis(instant, { zone: this.zone }) as DateTime<true>;
    return { key, start: local(start), end: local(end) };
  }

  #periodOf(wall: number): Period {
    return {
      key: this.#rules.keyOf(wall),
      start: this.#zone.firstInstantOf(wall),
      end: this.#zone.firstInstantOf(this.#rules.next(wall)),
    };
  }

  /** A change of offset always ends an hour. An hour that comes again has its offset in its key. */
  #hourAt(instant: number, wall: number): Period {
    const offset = this.#zone.offsetAt(instant);
    const onTheHour = wall - offset;
    const start = this.#zone.changeBetween(onTheHour, instant) ?? onTheHour;
    const end = this.#zone.changeBetween(instant, onTheHour + HOUR) ?? onTheHour + HOUR;
    const isRepeat = start !== this.#zone.firstInstantOf(wall);
    return { key: this.#rules.keyOf(wall) + (isRepeat ? formatOffset(offset) : ''), start, end };
  }

  #find(key: string): Period | undefined {
    const numbers = this.#rules.pattern.exec(key)?.slice(1).map(Number);
    if (!numbers) return undefined;
    const earliest = this.#zone.firstInstantOf(this.#rules.startOf(numbers));
    let period = this.at(earliest);
    while (period.key !== key && period.end < earliest + DAY) period = this.at(period.end);
    return period.key === key ? period : undefined;
  }

  /** The key that a sloppy spelling, such as `2023-1`, `2023/01/05` or `202301`, most likely means. */
  #guess(typed: string): string | undefined {
    const parts = /^\s*(\d{4})\D*(\d\d?)?\D*(\d\d?)?\D*(\d\d?)?/
      .exec(typed)
      ?.slice(1)
      .filter(Boolean)
      .map(Number);
    if (!parts) return undefined;
    const readAs = this.unit === 'week' && parts.length < 3 ? UNITS.week : UNITS.hour;
    return this.#rules.keyOf(this.#rules.floor(readAs.startOf(parts)));
  }
}

function formatOffset(offset: number): string {
  const minutes = Math.round(Math.abs(offset) / MINUTE);
  return (offset < 0 ? '-' : '+') + String(Math.floor(minutes / 60) * 100 + (minutes % 60)).padStart(4, '0');
}
