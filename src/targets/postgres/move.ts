// Moves rows between a target and its shelves.
import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Scope } from '../../core/define/target.js';
import type { Calendar, Partition } from '../../core/time/calendar.js';
import type { Session } from '../../store/database.js';
import { relationOf, rowsIn } from './catalog.js';
import { choose, type Place, type Whose } from './chosen.js';
import { digestOf, hashSum } from './fingerprint.js';
import { columnsOf, rowsOn, tableOf, type Shelf } from './shelf.js';
import { startsIn } from './starts.js';

/** The first parts of a `with` that delete `rows`, which is a `from`, and put them on the shelf if there is one. */
export function deleting(rows: string, keepOn: Shelf | undefined): string {
  if (!keepOn) return `"(deleted)" as (delete from ${rows})`;
  return `"(deleted)" as (delete from ${rows} returning ${columnsOf(keepOn)}), "(kept)" as (insert into ${tableOf(keepOn)} table "(deleted)")`;
}

/**
 * Saves a write's new rows in a file, where a rollback can't reach them.
 * It gives a function that then puts them on the shelf.
 */
export async function saveNewRows(
  session: Session,
  shelf: Shelf,
  write: { partitions: Partition[]; scope: Scope; directory: string },
): Promise<() => Promise<void>> {
  const { table } = shelf.layout;
  const path = join(write.directory, `${randomUUID()}.copy`);
  const rows = `select ${columnsOf(shelf)} from ${rowsIn(table, relationOf(table), write)}`;
  await pipeline(session.copyOut(`copy (${rows}) to stdout (format binary)`), createWriteStream(path));
  return () =>
    pipeline(createReadStream(path), session.copy(`copy ${tableOf(shelf)} from stdin (format binary)`));
}

/** Replaces the target's rows in these places with the shelf's, and says how many went in. */
export async function putRows(
  session: Session,
  shelf: Shelf,
  calendar: Calendar,
  places: Place[],
  keepOn?: Shelf,
): Promise<number> {
  const relation = relationOf(shelf.layout.table);
  const { where } = choose(shelf.layout, calendar, places);
  const coming = `${rowsOn(shelf)} where ${where}`;
  await session.plainQuery(`with ${deleting(`${relation} where ${where}`, keepOn)} select`);
  const [put] = await session.plainQuery<{ count: string }>(
    `with "(inserted)" as (insert into ${relation} (${columnsOf(shelf)}) overriding system value select * from ${coming})
     select count(*) from ${coming}`,
  );
  return Number(put!.count);
}

/** Those of these places that have rows on the shelf. */
export async function placesOn(
  session: Session,
  shelf: Shelf,
  calendar: Calendar,
  places: Place[],
): Promise<Place[]> {
  const { whose, where, placeOf } = choose(shelf.layout, calendar, places);
  const found = await session.plainQuery<Whose>(
    `select distinct ${whose} from ${rowsOn(shelf)} where ${where}`,
  );
  return found.map(placeOf);
}

/** The fingerprint of what the shelf's target holds now, in each of these places. */
export async function presentFingerprints(
  session: Session,
  { layout }: Shelf,
  calendar: Calendar,
  places: Place[],
): Promise<Map<Place, string>> {
  const { table, stored } = layout;
  const { whose, where, placeOf } = choose(layout, calendar, places);
  const { isStart } = startsIn(table, stored, calendar.unit, calendar.zone);
  const found = await session.plainQuery<Whose & { sum: string }>(
    `select ${whose}, ${hashSum(table, stored, isStart)} as sum from ${relationOf(table)} where ${where} group by 1, 2`,
  );
  const sums = new Map(found.map((row) => [placeOf(row), row.sum]));
  return new Map(places.map((place) => [place, digestOf(sums.get(place) ?? '0')]));
}
