// Where a partition's file lies: ROOT/day=2025-01-31/account=acme/data.parquet.
import { DateTime } from 'luxon';
import type { TableShape } from '../../core/define/table.js';
import type { Scope } from '../../core/define/target.js';
import type { Partition } from '../../core/time/calendar.js';
import type { Unit } from '../../core/time/units.js';
import type { FileSystem } from '../../files/file-system.js';

export interface FileTable {
  shape: TableShape;
  files: FileSystem;
  /** With a slash at its end. */
  root: string;
}

export const FILE_NAME = 'data.parquet';

/** What readers would take for null, were it spelt out. */
const NULL_WORDS = /^(null|__HIVE_DEFAULT_PARTITION__)$/i;

const escaped = (character: string): string => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

function encode(text: string): string {
  const encoded = encodeURIComponent(text).replace(/[!'()*]/g, escaped);
  return NULL_WORDS.test(text) ? encoded.replace(/^./, escaped) : encoded;
}

export function folderName(column: string, value: Scope[string]): string {
  return `${encode(column)}=${encode(String(value))}`;
}

/** The value in a folder's name, if `folderName` could have made it for this column. */
export function valueIn(folder: string, column: string): string | undefined {
  try {
    const value = decodeURIComponent(folder.slice(folderName(column, '').length));
    return folderName(column, value) === folder ? value : undefined;
  } catch {
    return undefined;
  }
}

/** In a few zones an hour starts in the middle of one of UTC's. */
function startText({ start }: Pick<Partition, 'start'>, unit: Unit): string {
  return unit === 'hour' ? start.toUTC().toISO().slice(0, 16).replace(/:00$/, '') : start.toISODate();
}

/** The first instant that a partition's folder names. */
export function startOf(value: string, unit: Unit, zone: string): number | undefined {
  const start = DateTime.fromISO(value, { zone: unit === 'hour' ? 'UTC' : zone });
  return start.isValid && startText({ start }, unit) === value ? start.toMillis() : undefined;
}

/** Those that have folders of their own, in the table's order. */
export function columnsInFolders({ columns }: TableShape, scope: Scope, dimension?: string): string[] {
  return columns.map(({ name }) => name).filter((name) => name === dimension || Object.hasOwn(scope, name));
}

/** With a slash at its end. */
export function folderOf({ shape, root }: FileTable, partition: Partition, unit: Unit, scope: Scope): string {
  const scoped = columnsInFolders(shape, scope).map((column) => folderName(column, scope[column]!));
  return `${root}${[folderName(shape.partitionColumn, startText(partition, unit)), ...scoped].join('/')}/`;
}

/** Hive's rule, which other readers share, is to pass over a file whose name starts with a dot or an underscore. */
export function isData(name: string): boolean {
  return !/(^|\/)[._][^=]*$|_\$folder\$$/.test(name);
}
