import { parseType } from '../../core/define/column-types.js';
import { ident, idents } from '../../core/sql-text.js';
import type { TableShape } from '../../core/define/table.js';
import type { FoundPartition, TargetInspection } from '../../core/define/target.js';
import { Zone } from '../../core/time/zone.js';
import { inScope, literal, relationOf, storedColumns, type StoredColumn } from './catalog.js';
import { fingerprintOf } from './fingerprint.js';

const SAMPLE = 5;

interface Found extends Pick<FoundPartition, 'fingerprint'> {
  start: string;
  rows: string;
  duplicates: string | null;
  keys: { values: unknown[]; count: number }[] | null;
}

/** Describes every partition in one statement, so that all of it is true of one moment. */
export async function inspectTable(
  table: TableShape,
  inspection: TargetInspection,
): Promise<FoundPartition[]> {
  const { unit, zone, scope, query } = inspection;
  const relation = relationOf(table);
  const [catalog] = await query<{ stored: StoredColumn[] | null }>(
    `select ${storedColumns(relation)} as stored`,
  );
  const { stored } = catalog!;
  if (!stored) return [];

  const column = ident(table.partitionColumn);
  const type = stored.find(({ name }) => name === table.partitionColumn)?.type ?? '';
  const hasZone = parseType(type).base === 'timestamptz';
  // Only an instant tells a repeated hour apart. Other starts are wall times, which the calendar resolves.
  const isInstant = hasZone && unit === 'hour';
  const start = isInstant
    ? `date_trunc('hour', ${column}, ${literal(zone)})`
    : `date_trunc(${literal(unit)}, ${hasZone ? `${column} at time zone ${literal(zone)}` : `${column}::timestamp`})`;
  const rows = `${relation} where isfinite(${column}) and ${inScope(scope)}`;
  const key = idents(table.key);

  const found = await query<Found>(
    `select extract(epoch from start) as start, rows, fingerprint, duplicates, keys
     from (
       select ${start} as start, count(*) as rows, ${fingerprintOf(table, stored)} as fingerprint
       from ${rows} group by ${start}
     ) as partitions
     left join (
       select start, sum(count - 1) as duplicates,
              to_json((array_agg(json_build_object('values', key, 'count', count) order by count desc, key::text))[:${SAMPLE}]) as keys
       from (
         select ${start} as start, json_build_array(${key}) as key, count(*)
         from ${rows} and ${table.key.length > 0}
         group by ${[start, ...table.key.map(ident)].join(', ')} having count(*) > 1
       ) as repeated group by start
     ) as repeats using (start)
     order by partitions.start`,
  );
  return found.map(({ start, rows, fingerprint, duplicates, keys }) => ({
    start: isInstant ? Number(start) * 1000 : Zone.named(zone).firstInstantOf(Number(start) * 1000),
    rows: Number(rows),
    fingerprint,
    duplicates: Number(duplicates),
    duplicateKeys: (keys ?? []).map(({ values, count }) => ({
      key: Object.fromEntries(table.key.map((name, index) => [name, values[index]])),
      count,
    })),
  }));
}
