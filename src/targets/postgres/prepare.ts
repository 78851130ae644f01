import { parseType } from '../../core/define/column-types.js';
import { InputError } from '../../core/errors.js';
import { ident } from '../../core/sql-text.js';
import { partitionColumnOf, type TableShape } from '../../core/define/table.js';
import type { Column, TargetSetup } from '../../core/define/target.js';
import { didYouMean, quote } from '../../core/text.js';
import type { Unit } from '../../core/time/units.js';
import { relationOf, storedColumns, type StoredColumn } from './catalog.js';

interface Change {
  sentence: string;
  statements: string[];
}

function definition({ name, type, nullable }: Column): string {
  return `${ident(name)} ${type}${nullable ? '' : ' not null'}`;
}

function creation(table: TableShape, unit: Unit, needsSchema: boolean): Change {
  const relation = relationOf(table);
  const columns = [partitionColumnOf(table, unit), ...table.columns];
  return {
    sentence: `Create table ${table.name}`,
    statements: [
      ...(needsSchema ? [`create schema ${ident(table.name.split('.')[0]!)}`] : []),
      `create table ${relation} (${columns.map(definition).join(', ')})`,
      `create index on ${relation} (${ident(table.partitionColumn)})`,
    ],
  };
}

/** Refuses an existing table that no write could succeed on, and adds the nullable columns that it lacks. */
function additions(table: TableShape, unit: Unit, stored: StoredColumn[]): Change[] {
  const refuse = (problem: string): never => {
    throw new InputError(`Table ${quote(table.name)} exists, but ${problem}`);
  };
  const names = stored.map(({ name }) => name);
  const partitionType =
    stored.find(({ name }) => name === table.partitionColumn)?.type ??
    refuse(
      `has no partition column ${quote(table.partitionColumn)}.${didYouMean(table.partitionColumn, names)}`,
    );
  const usable = unit === 'hour' ? ['timestamptz', 'timestamp'] : ['date', 'timestamptz', 'timestamp'];
  if (!usable.includes(parseType(partitionType).base)) {
    refuse(
      `its partition column ${quote(table.partitionColumn)} is ${partitionType}. Expected ${usable.join(' or ')}.`,
    );
  }

  const missing = table.columns.filter(({ name }) => !names.includes(name));
  const required = missing.find(({ nullable }) => !nullable);
  if (required) {
    refuse(
      `has no column ${quote(required.name)}.${didYouMean(required.name, names)} ` +
        `To have it added, declare it '${required.type}?', since the rows already there have no value for it.`,
    );
  }
  const written = [table.partitionColumn, ...table.columns.map(({ name }) => name)];
  const unfilled = stored.find(
    ({ name, nullable, hasDefault }) => !nullable && !hasDefault && !written.includes(name),
  );
  if (unfilled) {
    refuse(
      `its column ${quote(unfilled.name)} needs a value and isn't declared. Declare it, or give it a default.`,
    );
  }
  return missing.map((column) => ({
    sentence: `Add column ${column.name} (${column.type}) to ${table.name}`,
    statements: [`alter table ${relationOf(table)} add column ${definition(column)}`],
  }));
}

/** Reads only the catalog when nothing is missing, so it never waits for a load or holds up a reader. */
export async function prepareTable(
  table: TableShape,
  { unit, dryRun, query }: TargetSetup,
): Promise<string[]> {
  const schema = table.name.includes('.') ? ident(table.name.split('.')[0]!) : null;
  const [found] = await query<{ stored: StoredColumn[] | null; needsSchema: boolean }>(
    `select ${storedColumns(relationOf(table))} as stored,
            $1::text is not null and to_regnamespace($1) is null as "needsSchema"`,
    [schema],
  );
  const { stored, needsSchema } = found!;
  const changes = stored ? additions(table, unit, stored) : [creation(table, unit, needsSchema)];
  if (!dryRun)
    for (const statement of changes.flatMap(({ statements }) => statements)) await query(statement);
  return changes.map(({ sentence }) => sentence);
}
