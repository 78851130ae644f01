import type { Calendar, Period } from '../time/calendar.js';
import { blaming, InputError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { Pipeline } from '../define/pipeline.js';
import type { Selection } from '../api/request.js';
import type { LedgerView } from './ledger-view.js';
import { iso, plural, quote } from '../text.js';
import { UNITS } from '../time/units.js';

/** Whether it picks partitions by their state or their author. */
export function hasFilter({ missing, failed, stale, writtenBy }: Selection): boolean {
  return Boolean(missing || failed || stale) || writtenBy !== undefined;
}

export function isEmpty(selection: Selection): boolean {
  const { keys, from, to } = selection;
  return keys === undefined && from === undefined && to === undefined && !hasFilter(selection);
}

export interface NamedPeriods {
  keys?: Period[];
  from?: Period;
  to?: Period;
}

/** Reads the keys of a selection. It needs no clock, so a typo is refused even with the servers down. */
export function parseSelection(calendar: Calendar, { keys, from, to }: Selection): NamedPeriods {
  const parse = (field: string, key: string): Period => blaming(field, () => calendar.parse(key.trim()));
  if (keys?.length === 0) throw new InputError('Expected at least one key, got an empty list.', 'keys');
  if (keys) refuseTooMany(keys.length, 'keys');
  return {
    ...(keys && { keys: keys.map((key) => parse('keys', key)) }),
    ...(from !== undefined && { from: parse('from', from) }),
    ...(to !== undefined && { to: parse('to', to) }),
  };
}

export function refuseTooMany(
  count: number,
  field?: string,
  limit: number = LIMITS.partitionsPerBackfill,
): void {
  if (count <= limit) return;
  throw new InputError(
    `Expected at most ${plural(limit, 'partition')} at once, got ${count.toLocaleString('en-US')}. Narrow the range.`,
    field,
  );
}

/** The partitions that overlap [start, end). A range past the limit is refused without being listed. */
export function periodsWithin(
  calendar: Calendar,
  start: number,
  end: number,
  limit: number = LIMITS.partitionsPerLook,
): Period[] {
  refuseTooMany(
    Math.floor((end - Math.max(start, calendar.first.start)) / UNITS[calendar.unit].longest),
    'from',
    limit,
  );
  return calendar.between(start, end);
}

export function refuseBackwards({ from, to }: NamedPeriods): void {
  if (from && to && from.start > to.start) {
    throw new InputError(
      `The range ends before it starts: from ${quote(from.key)} to ${quote(to.key)}.`,
      'to',
    );
  }
}

/** The partitions that a selection's keys and range name, oldest first. Its filters are not applied yet. */
export function candidates(calendar: Calendar, selection: Selection, now: number): Period[] {
  const named = parseSelection(calendar, selection);
  const { keys = [], from, to } = named;
  const completeUntil = calendar.completeUntil(now);
  const refuseUnavailable = (field: string, period: Period | undefined): void => {
    if (period && period.start < calendar.first.start) {
      throw new InputError(
        `${quote(period.key)} is before the first partition, ${calendar.first.key}.`,
        field,
      );
    }
    if (period && period.end > completeUntil) throw notComplete(calendar, period, now, field);
  };
  for (const period of keys) refuseUnavailable('keys', period);
  refuseUnavailable('from', from);
  refuseUnavailable('to', to);
  refuseBackwards(named);

  const isFiltered = hasFilter(selection);
  // History is never the default: only a filter, which is a request for it, may leave out where to begin.
  if (!from && !isFiltered && (to || keys.length === 0)) {
    throw new InputError(
      `Say which partitions: give keys, --from ${UNITS[calendar.unit].format}, --missing, --failed or --stale.`,
      'from',
    );
  }
  const limit = isFiltered ? LIMITS.partitionsPerLook : LIMITS.partitionsPerBackfill;
  const hasRange = from !== undefined || to !== undefined || keys.length === 0;
  const range = hasRange
    ? periodsWithin(calendar, from?.start ?? -Infinity, to?.end ?? completeUntil, limit)
    : [];
  return keys.length > 0 ? uniquePeriods([...keys, ...range]) : range;
}

export function notComplete(calendar: Calendar, period: Period, now: number, field?: string): InputError {
  const newest = calendar.newestComplete(now);
  return new InputError(
    `${quote(period.key)} is not complete until ${iso(period.end + calendar.settle)}. ` +
      (newest
        ? `The newest complete ${calendar.unit} is ${newest.key}.`
        : `No ${calendar.unit} is complete yet.`),
    field,
  );
}

export function uniquePeriods(periods: Period[]): Period[] {
  return [...new Map(periods.map((period) => [period.key, period])).values()].sort(
    (a, b) => a.start - b.start,
  );
}

/** The instants that sorted periods cover. */
export function extentOf(periods: Period[]): Pick<Period, 'start' | 'end'> {
  return { start: periods[0]?.start ?? 0, end: periods.at(-1)?.end ?? 0 };
}

export function applyFilters(
  pipeline: Pipeline,
  periods: Period[],
  selection: Selection,
  ledger: LedgerView,
): Period[] {
  const { missing, failed, stale, writtenBy } = selection;
  const hasState = (period: Period): boolean =>
    !(missing || failed || stale) ||
    Boolean(missing && !ledger.isLoaded(pipeline, period.key)) ||
    Boolean(failed && ledger.record(pipeline, period.key).error !== undefined) ||
    Boolean(stale && ledger.whyStale(pipeline, period));
  const hasAuthor = ({ key }: Period): boolean =>
    writtenBy === undefined || ledger.loads(pipeline, key).some(({ backfill }) => backfill === writtenBy);
  return periods.filter((period) => hasState(period) && hasAuthor(period));
}
