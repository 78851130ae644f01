import fc from 'fast-check';
import { DateTime } from 'luxon';
import { describe, expect, test, vi } from 'vitest';
import { Calendar } from '../../../src/core/time/calendar.js';
import { candidates } from '../../../src/core/plan/selection.js';
import { isoOfBound } from '../../../src/core/time/units.js';

const SINCE = { hour: '1970-01-02T00', day: '1970-01-02', week: '1970-W02', month: '1970-02' };
const calendar = (unit: keyof typeof SINCE, zone = 'UTC', settle = 0) =>
  new Calendar(unit, zone, SINCE[unit], { settle });
const at = Date.parse;
const NY = 'America/New_York';

describe('partitions', () => {
  test.for([
    [NY, '2024-03-10', '2024-03-10T05:00Z', '2024-03-11T04:00Z', 23],
    [NY, '2024-11-03', '2024-11-03T04:00Z', '2024-11-04T05:00Z', 25],
    ['America/Santiago', '2025-09-07', '2025-09-07T04:00Z', '2025-09-08T03:00Z', 23],
    ['America/Havana', '2024-11-03', '2024-11-03T04:00Z', '2024-11-04T05:00Z', 25],
    ['Asia/Kolkata', '2025-01-01', '2024-12-31T18:30Z', '2025-01-01T18:30Z', 24],
  ] as const)('%s %s is [%s, %s), with %d distinct hours', ([zone, key, start, end, hours]) => {
    expect(calendar('day', zone).parse(key)).toEqual({ key, start: at(start), end: at(end) });
    expect(
      new Set(
        calendar('hour', zone)
          .between(at(start), at(end))
          .map(({ key }) => key),
      ).size,
    ).toBe(hours);
  });

  test('a repeated hour has its offset in its second key, and a skipped hour or day has no key', () => {
    expect(calendar('hour', NY).parse('2024-11-03T01').start).toBe(at('2024-11-03T05:00Z'));
    expect(calendar('hour', NY).parse('2024-11-03T01-0500').start).toBe(at('2024-11-03T06:00Z'));
    expect(() => calendar('hour', NY).parse('2024-03-10T02')).toThrow(
      'There is no such hour in America/New_York',
    );
    expect(() => calendar('day', 'Pacific/Apia').parse('2011-12-30')).toThrow('There is no such day');
  });

  test("the newest complete day follows the calendar's zone and `settle`, never the host's zone", () => {
    vi.stubEnv('TZ', 'Pacific/Kiritimati');
    const now = at('2023-12-04T21:00Z');
    expect(calendar('day', 'Australia/Brisbane').newestComplete(now)?.key).toBe('2023-12-04');
    expect(calendar('day').newestComplete(now)?.key).toBe('2023-12-03');
    expect(calendar('day', 'UTC', 22 * 3_600_000).newestComplete(now)?.key).toBe('2023-12-02');
    vi.unstubAllEnvs();
  });

  test.for([
    ['month', '2023-1', "Expected YYYY-MM, got '2023-1'. Did you mean '2023-01'?"],
    ['month', '2023-13', 'There is no such month'],
    ['month', '2023-05-01', "Did you mean '2023-05'?"],
    ['day', '2023-02-30', 'There is no such day'],
    ['day', '20230105', "Did you mean '2023-01-05'?"],
    ['day', '01/02/2023', "Expected YYYY-MM-DD, got '01/02/2023'. The year comes first."],
    ['week', '2025-W53', 'There is no such week'],
    ['week', '2025-w3', "Did you mean '2025-W03'?"],
    ['hour', '2025-01-01 7:00', "Did you mean '2025-01-01T07'?"],
  ] as const)('the %s key %s is refused', ([unit, key, message]) => {
    expect(() => calendar(unit).parse(key)).toThrow(message);
  });

  test('in every zone they tile time, keys round-trip, and luxon agrees on their names', () => {
    const formats = { hour: "yyyy-MM-dd'T'HH", day: 'yyyy-MM-dd', week: "kkkk-'W'WW", month: 'yyyy-MM' };
    const years = fc.sample(fc.integer({ min: 1975, max: 2035 }), { seed: 1, numRuns: 600 });
    for (const [index, zone] of Intl.supportedValuesOf('timeZone').entries()) {
      // Noons either side of each change of offset, where the trouble is.
      const noons = Array.from({ length: 53 }, (_, week) => Date.UTC(years[index], 0, 1 + 7 * week, 12));
      const offsets = noons.map((noon) => DateTime.fromMillis(noon, { zone }).offset);
      const weeks = noons.filter(
        (_, week) => week === 0 || (week < 52 && offsets[week] !== offsets[week + 1]),
      );
      for (const unit of ['hour', 'day', 'week', 'month'] as const) {
        const subject = calendar(unit, zone);
        const faults = weeks.flatMap((start) =>
          subject.between(start, start + 7 * 86_400_000).filter((period, position, periods) => {
            const isNamed =
              position % 24 > 0 ||
              period.key.startsWith(DateTime.fromMillis(period.start, { zone }).toFormat(formats[unit]));
            const isTiled =
              period.start < period.end && (position === 0 || periods[position - 1].end === period.start);
            const { start, end } = subject.parse(period.key);
            return !(
              isNamed &&
              isTiled &&
              start === period.start &&
              end === period.end &&
              subject.at(end - 1).key === period.key
            );
          }),
        );
        expect(faults, `${unit}s in ${zone}`).toEqual([]);
      }
    }
  });
});

describe('a selection', () => {
  const days = calendar('day');
  const select = (selection: object, now = '2026-07-01T00:00Z') =>
    candidates({ calendar: days }, selection, at(now)).map(({ key }) => key);

  test('counts both ends of a range, and each key once', () => {
    expect(select({ from: '2025-01-01', to: '2026-06-30' })).toHaveLength(546);
    expect(select({ from: '2026-06-30' })).toEqual(['2026-06-30']);
    expect(select({ keys: ['2025-05-01', '2025-01-01', '2025-05-01'] })).toEqual([
      '2025-01-01',
      '2025-05-01',
    ]);
  });

  test('is refused if it runs backwards, reaches the future, has no start or is too long', () => {
    expect(() => select({ from: '2026-05-13', to: '2026-05-12' })).toThrow('ends before it starts');
    for (const [from, to] of [
      ['2025-01-22', '2025-01-26'],
      ['2025-01-26', '2025-01-22'],
    ]) {
      expect(() => select({ from, to }, '2025-01-24T12:00Z')).toThrow(
        'The newest complete day is 2025-01-23',
      );
    }
    expect(() => select({ to: '2025-01-01' })).toThrow('Say which partitions');
    expect(() =>
      candidates({ calendar: calendar('hour') }, { from: '1971-01-01T00' }, at('2026-01-01')),
    ).toThrow('at most 200,000');
  });
});

test('formats the bounds of partitions as Date does, in any order', () => {
  const quarterHours = fc.integer({ min: -4e6, max: 4e6 }).map((count) => count * 900_000);
  fc.assert(
    fc.property(quarterHours, (first) => {
      for (const instant of [first, first + 3_600_000, first + 86_400_000, first - 1])
        expect(isoOfBound(instant)).toBe(new Date(instant).toISOString());
    }),
  );
});
