import { z } from 'zod';
import type { Partition } from '../time/calendar.js';
import { parseDeclaration } from './column-types.js';
import { InputError } from '../errors.js';
import type { Column, Target } from './target.js';
import { didYouMean, quote } from '../text.js';
import type { Unit } from '../time/units.js';
import * as v from '../validate.js';

export interface TableOptions<Columns extends Record<string, string> = Record<string, string>> {
  /** The column that the engine fills with the partition's first day, or its first instant for hours. */
  partitionColumn: string;
  /** PostgreSQL's type names, with `?` for nullable. */
  columns: Columns;
  /** What is unique within a partition. */
  key?: readonly NoInfer<keyof Columns & string>[];
}

/** What every kind of target says about its rows. */
export type TableShape = Pick<Target, 'name' | 'partitionColumn' | 'columns' | 'key'>;

// PostgreSQL would cut a longer name short without an error.
export const identifier = z
  .string()
  .refine((name) => /^\P{Cc}+$/u.test(name) && Buffer.byteLength(name) <= 63, {
    error: ({ input }) => `Expected a name of 1 to 63 bytes, got ${quote(input)}`,
  });

export const tableOptions = {
  partitionColumn: identifier,
  columns: z.record(z.string(), z.string().transform(v.parsedBy(parseDeclaration))),
  key: z.array(z.string()).default([]),
};

/** Checks what `tableOptions` parsed, as a whole. */
export function shapeOf(name: string, options: z.output<z.ZodObject<typeof tableOptions>>): TableShape {
  const subject = `Table ${quote(name)}`;
  const { partitionColumn } = options;
  const names = v.validate(`${subject}: columns`, z.array(identifier), Object.keys(options.columns));
  if (names.length === 0) throw new InputError(`${subject}: columns: Expected at least one column`);
  if (names.includes(partitionColumn)) {
    throw new InputError(
      `${subject}: columns: ${quote(partitionColumn)} is the partition column, which the engine adds and fills. Leave it out.`,
    );
  }
  const key = [...new Set(options.key)].filter((column) => column !== partitionColumn);
  const unknown = key.find((column) => !names.includes(column));
  if (unknown !== undefined) {
    throw new InputError(
      `${subject}: key: There is no column ${quote(unknown)}.${didYouMean(unknown, names)}`,
    );
  }
  const columns = Object.entries(options.columns).map(([name, column]): Column => ({ name, ...column }));
  return { name, partitionColumn, columns, key };
}

export function partitionColumnOf({ partitionColumn }: TableShape, unit: Unit): Column {
  return { name: partitionColumn, type: unit === 'hour' ? 'timestamptz' : 'date', nullable: false };
}

/** What the partition column holds in each of a partition's rows. */
export function partitionValue({ start }: Partition, unit: Unit): string {
  return unit === 'hour' ? start.toISO({ suppressMilliseconds: true }) : start.toISODate();
}
