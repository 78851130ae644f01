import { parseType } from '../../core/define/column-types.js';
import type { Query } from '../../core/define/context.js';
import { InputError } from '../../core/errors.js';
import { ident, idents } from '../../core/sql-text.js';
import { columnNames, partitionColumnOf, type TableShape } from '../../core/define/table.js';
import type { Column, TargetSetup } from '../../core/define/target.js';
import { didYouMean, quote } from '../../core/text.js';
import type { Unit } from '../../core/time/units.js';
import { relationOf } from './catalog.js';
import { differences } from './differences.js';
import { hasSchema, surveyTable, type Survey } from './survey.js';
import { describeRepeats, hasUniqueIndex } from './unique-index.js';

/** While a change waits for its lock, every reader of the table waits behind it. */
const LOCK_TIMEOUT = '3s';
const LOCK_NOT_AVAILABLE = '55P03';

interface Change {
  sentence: string;
  statements: string[];
}

function definition({ name, type, nullable }: Column): string {
  return `${ident(name)} ${type}${nullable ? '' : ' not null'}`;
}

function refuse({ name }: TableShape, problem: string): never {
  throw new InputError(`Table ${quote(name)} exists, but ${problem}`);
}

async function creation(table: TableShape, { unit, dimension, query }: TargetSetup): Promise<Change> {
  const schema = table.name.includes('.') ? table.name.split('.')[0] : undefined;
  const needsSchema = schema !== undefined && !(await hasSchema(schema, query));
  const relation = relationOf(table);
  const columns = [partitionColumnOf(table, unit), ...table.columns];
  const indexed = dimension === undefined ? [table.partitionColumn] : [table.partitionColumn, dimension];
  return {
    sentence: `Create table ${table.name}`,
    statements: [
      ...(needsSchema ? [`create schema ${ident(schema)}`] : []),
      `create table ${relation} (${columns.map(definition).join(', ')})`,
      `create index on ${relation} (${idents(indexed)})`,
      // It has no primary key, and a publication may come at any time.
      `alter table ${relation} replica identity full`,
    ],
  };
}

/** Refuses an existing table that no write could succeed on, and adds the nullable columns that it lacks. */
function additions(table: TableShape, unit: Unit, { stored, isView, isWritable }: Survey): Change[] {
  if (!isWritable)
    refuse(table, "PostgreSQL can't insert into it and delete from it. Name a table, or an updatable view.");
  const names = stored.map(({ name }) => name);
  const partitionType =
    stored.find(({ name }) => name === table.partitionColumn)?.type ??
    refuse(
      table,
      `has no partition column ${quote(table.partitionColumn)}.${didYouMean(table.partitionColumn, names)}`,
    );
  const usable = unit === 'hour' ? ['timestamptz', 'timestamp'] : ['date', 'timestamptz', 'timestamp'];
  if (!usable.includes(parseType(partitionType).base)) {
    refuse(
      table,
      `its partition column ${quote(table.partitionColumn)} is ${partitionType}. Expected ${usable.join(' or ')}.`,
    );
  }

  const missing = table.columns.filter(({ name }) => !names.includes(name));
  if (isView && missing[0]) {
    const { name } = missing[0];
    refuse(
      table,
      `is a view with no column ${quote(name)}.${didYouMean(name, names) || ' Add it to the view.'}`,
    );
  }
  const required = missing.find(({ nullable }) => !nullable);
  if (required) {
    refuse(
      table,
      `has no column ${quote(required.name)}.${didYouMean(required.name, names)} ` +
        `To have it added, declare it '${required.type}?', since the rows already there have no value for it.`,
    );
  }
  const written = columnNames(table);
  const unfilled = stored.find(
    ({ name, nullable, hasDefault }) => !nullable && !hasDefault && !written.includes(name),
  );
  if (unfilled) {
    refuse(
      table,
      `its column ${quote(unfilled.name)} needs a value and isn't declared. Declare it, or give it a default.`,
    );
  }
  return missing.map((column) => ({
    sentence: `Add column ${column.name} (${column.type}) to ${table.name}`,
    statements: [`alter table ${relationOf(table)} add column ${definition(column)}`],
  }));
}

function replicaIdentities(table: TableShape, { unidentified }: Survey): Change[] {
  return unidentified.map(({ name, isOwned }) => {
    const statement = `alter table ${name} replica identity full`;
    if (!isOwned) {
      refuse(
        table,
        `is in a publication and has no primary key, so its rows can't be replaced. As its owner, run: ${statement};`,
      );
    }
    return {
      sentence: `Give ${name} a replica identity, which its publication needs`,
      statements: [statement],
    };
  });
}

/** The index by which a merge finds a record's row. */
async function uniqueIndex(
  table: TableShape,
  survey: Survey | undefined,
  setup: TargetSetup,
): Promise<Change[]> {
  if (!setup.mergeBy) return [];
  const relation = relationOf(table);
  const columns = [...new Set([...scopedColumns(setup), ...setup.mergeBy])];
  if (survey) {
    if (hasUniqueIndex(survey, columns)) return [];
    const needed = `A merge needs a unique index on (${columns.join(', ')}).`;
    if (survey.isView) refuse(table, `is a view. ${needed} Create one on the table beneath it.`);
    const hasColumns = columns.every((column) => survey.stored.some(({ name }) => name === column));
    const repeats = hasColumns ? await describeRepeats(relation, columns, setup.query) : undefined;
    if (repeats) refuse(table, `${repeats}. ${needed} Delete all but the newest row of each.`);
  }
  return [
    {
      sentence: `Create a unique index on ${table.name} (${columns.join(', ')})`,
      statements: [`create unique index on ${relation} (${idents(columns)})`],
    },
  ];
}

function scopedColumns({ scope, dimension }: TargetSetup): string[] {
  return dimension === undefined ? Object.keys(scope) : [...Object.keys(scope), dimension];
}

async function apply({ sentence, statements }: Change, query: Query): Promise<void> {
  const [before] = await query<{ timeout: string }>(`select current_setting('lock_timeout') as timeout`);
  await query(`select set_config('lock_timeout', $1, true)`, [LOCK_TIMEOUT]);
  try {
    for (const statement of statements) await query(statement);
  } catch (error) {
    if ((error as { code?: string }).code !== LOCK_NOT_AVAILABLE) throw error;
    throw new InputError(
      `${sentence}: Another session has held a lock on the table for over ${LOCK_TIMEOUT}, and waiting longer ` +
        "would hold up its readers. Run 'tidemark deploy' again when that transaction has ended.",
    );
  }
  await query(`select set_config('lock_timeout', $1, true)`, [before!.timeout]);
}

/** Creates the table, or makes those changes to it that are quick and lose nothing. It warns of the others. */
export async function prepareTable(table: TableShape, setup: TargetSetup): Promise<string[]> {
  const { unit, dryRun, query, warn } = setup;
  if (unit === 'hour' && table.partitionType === 'date') {
    throw new InputError(
      `Table ${quote(table.name)}: partitionType: Expected timestamptz or timestamp for hours, got 'date'.`,
    );
  }
  const survey = await surveyTable(relationOf(table), query);
  const changes = survey
    ? [...additions(table, unit, survey), ...replicaIdentities(table, survey)]
    : [await creation(table, setup)];
  changes.push(...(await uniqueIndex(table, survey, setup)));
  if (survey) for (const warning of differences(table, survey, scopedColumns(setup))) warn?.(warning);
  if (!dryRun) for (const change of changes) await apply(change, query);
  return changes.map(({ sentence }) => sentence);
}
