import type { Output } from '../../core/define/pipeline.js';
import { InputError } from '../../core/errors.js';
import type { Partition } from '../../core/time/calendar.js';
import { checkLocalRows, keepNewest, withLocalRows, type LocalRows } from '../local-rows.js';
import { mergeChecks } from '../merge-rules.js';
import { readBack } from '../read-back.js';
import { droppedRows } from './span-write.js';
import type { SpanLoad, Spooled } from './spool.js';

export interface Rehearsal {
  /** What a table that was empty would hold. */
  rows: Record<string, unknown>[];
  /** What the checks say of each partition that fails them, in order. */
  failures: string[];
}

/** Takes one output through the phases on this machine, with no database, and applies nothing. */
export async function rehearse({ output, routed }: Spooled, load: SpanLoad): Promise<Rehearsal> {
  if (!routed) throw new InputError('sql() needs PostgreSQL, so runPartition() cannot run it.');
  const { pipeline, span, directory, signal, log } = load;
  const { target, merge } = output;
  const withRowsOf = <T>(partitions: Partition[], use: (rows: LocalRows) => Promise<T>): Promise<T> =>
    withLocalRows(
      target,
      { unit: pipeline.calendar.unit, rows: routed.of(partitions), directory, signal },
      use,
    );

  if (routed.dropped > 0) log.info(droppedRows(target.name, routed.dropped), { dropped: routed.dropped });
  const failures: string[] = [];
  for (const partition of span) {
    const failure = await withRowsOf([partition], (rows) => check(output, partition, rows, signal));
    if (failure !== undefined) failures.push(failure);
  }
  const rows = await withRowsOf(span, async (rows) => readBack(merge ? await keepNewest(rows, merge) : rows));
  return { rows, failures };
}

async function check(
  output: Output,
  partition: Partition,
  rows: LocalRows,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { target, merge, checks, allowEmpty } = output;
  const rules = { partition, checks, allowEmpty, previous: undefined, signal };
  if (!merge) return checkLocalRows(target, rules, rows);
  const columns = rows.columns.map(({ name }) => name);
  const ambiguity = await checkLocalRows(target, { ...rules, checks: {} }, rows, mergeChecks(merge, columns));
  return ambiguity ?? checkLocalRows(target, rules, await keepNewest(rows, merge));
}
