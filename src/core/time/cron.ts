import { CronExpressionParser, type CronFieldCollection } from 'cron-parser';
import { DAY, HOUR, MINUTE } from './duration.js';
import { describeError, InputError } from '../errors.js';
import { quote } from '../text.js';
import { floorTo } from './units.js';
import { Zone } from './zone.js';

const PRESETS = new Map([
  ['@hourly', '0 * * * *'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@weekly', '0 0 * * 0'],
  ['@monthly', '0 0 1 * *'],
  ['@quarterly', '0 0 1 */3 *'],
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
]);

const UNSUPPORTED: [RegExp, string][] = [
  [/#/, "'#' (the nth weekday)"],
  [/(?<![a-z])LW?(?![a-z])/i, "'L' (the last day)"],
  [/(?<![a-z])W(?![a-z])/i, "'W' (the nearest weekday)"],
  [/(?<![a-z])[HR](?![a-z])/i, "'H' or 'R' (a hashed or random time)"],
];

/** The longest gap that a cron can leave, from one 29 February to the next. */
const LONGEST_GAP = 8 * 366 * DAY;

/** Days that match both lists. A missing list matches every day. Sunday is 0. */
export interface DayRule {
  daysOfMonth?: number[];
  daysOfWeek?: number[];
}

/** A five-field cron in a zone. It never fires at a skipped time, and may fire twice at a repeated one. */
export class Cron {
  static readonly #known = new Map<string, Cron>();
  readonly minutes: number[];
  readonly hours: number[];
  readonly months: number[];
  /** A day matches if any rule does: Unix fires on the day of the month *or* the day of the week. */
  readonly days: DayRule[];
  /** In milliseconds from midnight. */
  readonly #times: number[];

  /** Parsing is slow, and many pipelines share a cron. */
  static of(text: string, zone: string): Cron {
    const name = `${text} ${zone}`;
    if (!Cron.#known.has(name)) Cron.#known.set(name, new Cron(text, zone));
    return Cron.#known.get(name)!;
  }

  constructor(
    readonly text: string,
    readonly zone: string,
  ) {
    const fields = splitFields(text);
    const parsed = parseFields(fields, text);
    const numbers = (field: { values: readonly unknown[] }): number[] => field.values.map(Number);
    this.minutes = numbers(parsed.minute);
    this.hours = numbers(parsed.hour);
    this.months = numbers(parsed.month);
    this.#times = this.hours.flatMap((hour) => this.minutes.map((minute) => hour * HOUR + minute * MINUTE));

    const [, , ofMonth = '', , ofWeek = ''] = fields;
    const days: DayRule[] = [];
    if (!isAny(ofMonth)) days.push({ daysOfMonth: numbers(parsed.dayOfMonth) });
    if (!isAny(ofWeek))
      days.push({ daysOfWeek: [...new Set(numbers(parsed.dayOfWeek).map((day) => day % 7))] });
    if (days.length === 2 && (ofMonth.startsWith('*') || ofWeek.startsWith('*'))) {
      throw new InputError(
        `Unix and Airflow read ${quote(text)} differently. Write the '*/n' of days as a range.`,
      );
    }
    this.days = days.length > 0 ? days : [{}];
    if (this.#wallTimes(0, LONGEST_GAP).next().done) throw new InputError(`${quote(text)} never fires.`);
  }

  /** The ticks in (after, until], in order. */
  *ticks(after: number, until = after + LONGEST_GAP): Generator<number, void> {
    const zone = Zone.named(this.zone);
    for (const walls of this.#wallTimes(after - DAY, until + DAY)) {
      const instants: number[] = [];
      for (const wall of walls) instants.push(...zone.instantsOf(wall));
      yield* instants.filter((instant) => after < instant && instant <= until).sort((a, b) => a - b);
    }
  }

  /** Those that Temporal is sure to deliver. East of UTC it drops some of a repeated hour's. */
  sureTicks(after: number, until: number): number[] {
    const zone = Zone.named(this.zone);
    return [...this.ticks(after, until)].filter((at) => zone.instantsOf(zone.wallTimeAt(at)).length === 1);
  }

  next(after: number, count: number): number[] {
    const found: number[] = [];
    for (const tick of this.ticks(after)) if (found.push(tick) === count) break;
    return found;
  }

  firesAt(instant: number): boolean {
    return !this.ticks(instant - 1, instant).next().done;
  }

  /** The first wall time in the coming year that daylight saving skips. */
  firstSkipped(now: number): number | undefined {
    const zone = Zone.named(this.zone);
    return [...this.#wallTimes(now, now + 366 * DAY)]
      .flat()
      .find((wall) => zone.instantsOf(wall).length === 0);
  }

  /** The matching wall times, a day at a time. */
  *#wallTimes(from: number, to: number): Generator<number[], void> {
    for (let day = floorTo(from, DAY); day <= to; day += DAY) {
      if (this.#matches(new Date(day))) yield this.#times.map((time) => day + time);
    }
  }

  #matches(day: Date): boolean {
    return (
      this.months.includes(day.getUTCMonth() + 1) &&
      this.days.some(
        ({ daysOfMonth, daysOfWeek }) =>
          (daysOfMonth?.includes(day.getUTCDate()) ?? true) &&
          (daysOfWeek?.includes(day.getUTCDay()) ?? true),
      )
    );
  }
}

function isAny(field: string): boolean {
  return field === '*' || field === '?';
}

function splitFields(text: string): string[] {
  const expression = PRESETS.get(text.trim().toLowerCase()) ?? text.trim();
  if (expression.startsWith('@')) {
    throw new InputError(
      `${quote(text)} is not supported. The presets are ${[...PRESETS.keys()].join(', ')}.`,
    );
  }
  const fields = expression.split(/\s+/);
  if (fields.length !== 5) {
    const hint = fields.length > 5 ? ' Seconds, years and zones are not supported in a cron.' : '';
    throw new InputError(`Expected five fields (minute hour day month weekday), got ${quote(text)}.${hint}`);
  }
  const [, feature] = UNSUPPORTED.find(([pattern]) => pattern.test(expression)) ?? [];
  if (feature) throw new InputError(`${feature} is not supported, in ${quote(text)}.`);
  return fields;
}

function parseFields(fields: string[], text: string): CronFieldCollection {
  try {
    // Without a date, the parser would look up the host's zone, which is slow.
    const options = { tz: 'UTC', currentDate: '2000-01-01T00:00:00Z' };
    return CronExpressionParser.parse(fields.join(' '), options).fields;
  } catch (error) {
    throw new InputError(`${quote(text)} is not a valid cron: ${describeError(error)}`);
  }
}
