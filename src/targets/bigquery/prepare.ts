import type { Table } from '@google-cloud/bigquery';
import { InputError } from '../../core/errors.js';
import { partitionColumnOf, type TableShape } from '../../core/define/table.js';
import type { TargetSetup } from '../../core/define/target.js';
import { quote } from '../../core/text.js';
import { unlessAbsent } from './client.js';
import { warningsAbout } from './limits.js';
import { fieldOf, holds, PARTITIONING, type FieldSchema, type TableResource } from './schema.js';

export async function prepareTable(
  shape: TableShape,
  table: Table,
  { unit, scope, dryRun, warn }: TargetSetup,
): Promise<string[]> {
  const refuse = (problem: string): never => {
    throw new InputError(`Table ${quote(shape.name)}: ${problem}`);
  };
  const warnAbout = (resource: TableResource): void => {
    for (const warning of warningsAbout(shape.name, resource)) warn?.(warning);
  };
  if (Object.keys(scope).length > 0)
    refuse("A load job replaces a whole partition, so it can't take a scope.");
  const wanted = [partitionColumnOf(shape, unit), ...shape.columns].map((column) =>
    fieldOf(shape.name, column),
  );
  const timePartitioning = { type: PARTITIONING[unit].type, field: shape.partitionColumn };

  const existing = (await unlessAbsent(table.getMetadata()))?.[0] as TableResource | undefined;
  if (!existing) {
    const definition = { schema: { fields: wanted }, timePartitioning };
    // A new table inherits its dataset's expiry, which the answer tells.
    const created = dryRun
      ? definition
      : ((await unlessAbsent(table.create(definition)))?.[1] as TableResource);
    if (!created) refuse("Its dataset doesn't exist. Create it first, in the location you want.");
    warnAbout(created);
    return [`Create table ${shape.name}`];
  }
  warnAbout(existing);

  const { type, field } = existing.timePartitioning ?? {};
  if (type !== timePartitioning.type || field?.toLowerCase() !== shape.partitionColumn.toLowerCase()) {
    const got = type ? `by ${type} on ${field ?? 'ingestion time'}` : 'no partitions by time';
    refuse(`Expected partitions by ${timePartitioning.type} on ${shape.partitionColumn}, got ${got}.`);
  }
  const fields = existing.schema?.fields ?? [];
  const missing: FieldSchema[] = [];
  for (const field of wanted) {
    const stored = fields.find(({ name }) => name.toLowerCase() === field.name.toLowerCase());
    if (stored && !holds(stored, field)) {
      refuse(
        `Its column ${quote(field.name)} is a ${stored.type} that can't hold the declared type. Declare it as it is.`,
      );
    }
    if (!stored && field.mode === 'REQUIRED') {
      refuse(`It has no column ${quote(field.name)}. To have it added, declare it nullable.`);
    }
    if (!stored) missing.push(field);
  }
  if (missing.length > 0 && !dryRun) await table.setMetadata({ schema: { fields: [...fields, ...missing] } });
  return missing.map(({ name, type }) => `Add column ${name} (${type}) to ${shape.name}`);
}
