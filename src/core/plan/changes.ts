// How large a rewrite's changes are, for people.
import type { ColumnSum, PartitionDiff } from '../api/rewrites.js';

/** The partitions that differ. Of those that changed as many rows, the one whose sums moved most comes first. */
export function largestFirst(partitions: readonly PartitionDiff[]): PartitionDiff[] {
  return partitions
    .filter((partition) => sizeOf(partition) > 0)
    .sort((a, b) => sizeOf(b) - sizeOf(a) || swingOf(b) - swingOf(a));
}

/** Such as `+12.5%`. Empty for a sum that stays, or that was zero. */
export function shiftOf(sum: ColumnSum): string {
  const fraction = fractionOf(sum);
  if (fraction === 0 || !Number.isFinite(fraction)) return '';
  return fraction.toLocaleString('en-US', {
    style: 'percent',
    maximumSignificantDigits: 3,
    signDisplay: 'always',
  });
}

function sizeOf({ added, removed, changed }: PartitionDiff): number {
  return added + removed + changed;
}

function fractionOf({ before, after }: ColumnSum): number {
  if (Number(before) === Number(after)) return 0;
  return (Number(after) - Number(before)) / Math.abs(Number(before));
}

/** Capped, since two infinite swings couldn't be compared. */
function swingOf({ sums }: PartitionDiff): number {
  return Math.min(1e9, Math.max(0, ...sums.map((sum) => Math.abs(fractionOf(sum)))));
}

/** Its column, and its table too if `all` are from several. */
export function nameOfSum({ target, column }: ColumnSum, all: readonly ColumnSum[]): string {
  return all.some((other) => other.target !== target) ? `${target}.${column}` : column;
}
