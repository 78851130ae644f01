import type { Partition } from '../core/time/calendar.js';
import { parseType } from '../core/define/column-types.js';
import type { Log, StepFetch } from '../core/define/context.js';
import { partitionColumnOf, partitionValue, type TableShape } from '../core/define/table.js';
import type { Column, Scope } from '../core/define/target.js';
import type { Unit } from '../core/time/units.js';
import { misfit } from './misfit.js';
import { encodeValue } from '../values/rules.js';

export interface StageOptions {
  target: TableShape;
  scope: Scope;
  unit: Unit;
  partition: Partition;
  fetch: StepFetch;
  log: Log;
  signal: AbortSignal;
  /** A scratch folder, removed when the attempt ends. */
  directory: () => Promise<string>;
}

/** A column of the staged rows. */
export interface Field extends Column {
  /** The text that the engine puts in every row, for the partition column and the scope's. */
  filled: string | undefined;
}

/** The fields of a staged row, in order. The partition column is the first. */
export function fieldsOf(write: Pick<StageOptions, 'target' | 'scope' | 'unit' | 'partition'>): Field[] {
  const { target, scope, unit, partition } = write;
  const supplied = target.columns.map((column): Field => {
    if (!Object.hasOwn(scope, column.name)) return { ...column, filled: undefined };
    const filled = encodeValue(scope[column.name], parseType(column.type));
    if (filled === undefined) throw misfit(`${target.name}: scope`, column, scope[column.name]);
    return { ...column, filled };
  });
  return [{ ...partitionColumnOf(target, unit), filled: partitionValue(partition, unit) }, ...supplied];
}
