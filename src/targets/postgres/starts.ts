import { parseType } from '../../core/define/column-types.js';
import type { TableShape } from '../../core/define/table.js';
import { ident } from '../../core/sql-text.js';
import type { Unit } from '../../core/time/units.js';
import { Zone } from '../../core/time/zone.js';
import { literal, type StoredColumn } from './catalog.js';

/** SQL that finds a row's partition, for when the partitions that there may be aren't known. */
export interface Starts {
  /** To group by. */
  start: string;
  /** Whether the row's partition column holds its partition's first instant. */
  isStart: string;
  /** Turns the seconds of `extract(epoch from start)` into that instant. */
  instantOf: (epoch: string) => number;
}

export function startsIn(table: TableShape, stored: StoredColumn[], unit: Unit, zoneName: string): Starts {
  const column = ident(table.partitionColumn);
  const { base } = parseType(stored.find(({ name }) => name === table.partitionColumn)?.type ?? '');
  const zone = literal(zoneName);
  const ofWallTime = (epoch: string): number => Zone.named(zoneName).firstInstantOf(Number(epoch) * 1000);

  if (base !== 'timestamptz') {
    const start = `date_trunc(${literal(unit)}, ${column}::timestamp)`;
    // Where the clock skips midnight, the day starts at the time that it skips to.
    const skippedTo = `${start} at time zone ${zone} at time zone ${zone}`;
    return { start, isStart: `(${column} = ${start} or ${column} = ${skippedTo})`, instantOf: ofWallTime };
  }
  // Only an instant tells a repeated hour apart. Other starts are wall times, which the calendar resolves.
  const startOf = (instant: string): string =>
    unit === 'hour'
      ? `date_trunc('hour', ${instant}, ${zone})`
      : `date_trunc(${literal(unit)}, ${instant} at time zone ${zone})`;
  return {
    start: startOf(column),
    isStart: `${startOf(`(${column} - interval '1 microsecond')`)} <> ${startOf(column)}`,
    instantOf: unit === 'hour' ? (epoch) => Number(epoch) * 1000 : ofWallTime,
  };
}
