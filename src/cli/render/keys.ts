import type { SkippedPartition } from '../../core/reports.js';
import { UNITS } from '../../core/units.js';
import { dim, text, type Text } from '../text.js';
import { count, firstFew, groupBy } from './layout.js';

export function range(first: string, last: string): string {
  return first === last ? first : `${first} to ${last}`;
}

/** Folds keys of one unit into ranges, oldest first. Past `most`, those before the last are only counted. */
export function ranges(keys: readonly string[], most = 4): string {
  const rules = Object.values(UNITS).find(({ pattern }) => pattern.test(keys[0] ?? ''));
  if (!rules) return keys.join(', ');
  const runs: { first: string; last: string; size: number }[] = [];
  let end = -Infinity;
  for (const key of keys.toSorted()) {
    const start = rules.startOf(rules.pattern.exec(key)?.slice(1).map(Number) ?? []);
    const run = runs.at(-1);
    if (run && start <= end) {
      run.last = key;
      run.size += 1;
    } else runs.push({ first: key, last: key, size: 1 });
    end = rules.next(start);
  }
  const hidden = runs.length > most ? runs.splice(most - 1, runs.length - most) : [];
  const shown = runs.map(({ first, last }) => range(first, last));
  const others = hidden.reduce((sum, { size }) => sum + size, 0);
  return (others > 0 ? shown.toSpliced(-1, 0, `… ${count(others)} more …`) : shown).join(', ');
}

/** A line for each thing that is said of some keys, such as an error, with those keys folded. */
export function byRemark<T extends { key: string }>(
  items: readonly T[],
  remark: (item: T) => string,
): Text[] {
  return firstFew(groupBy(items, remark), 10, ([said, group]) => {
    const keys = ranges(group.map(({ key }) => key));
    return text`${keys}${group.length > 1 ? dim(` (${count(group.length)})`) : ''}: ${said}`;
  });
}

export function skipped(partitions: readonly SkippedPartition[]): Text[] {
  return byRemark(partitions, ({ why }) => why);
}
