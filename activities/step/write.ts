import { Context } from '@temporalio/activity';
import type { Query } from '../../src/core/define/context.js';
import { describeError, PermanentError } from '../../src/core/errors.js';
import { scopeFor, type Output } from '../../src/core/define/pipeline.js';
import type { StagedRows, Transaction, Written } from '../../src/core/define/target.js';
import { spoolRows } from '../../src/sources/spool.js';
import * as runs from '../../src/store/attempts.js';
import type { Attempt } from './attempt.js';
import { recordLoad, type SpanWrite, type WriteOutcome } from './record.js';
import type { Source } from './fetch.js';

type Version = Pick<SpanWrite, 'version' | 'params'>;

export function finishWithoutTable(attempt: Attempt, version: Version): Promise<runs.AfterSpan> {
  const partitions = attempt.periods.map(({ key }): WriteOutcome => ({
    key,
    entries: [{ target: '' }],
    result: 'loaded',
  }));
  return recordLoad(attempt.db, attempt, { ...version, partitions });
}

/** Replaces the partition in every target, and updates the ledger, in one fenced transaction. */
export async function replaceRows(
  attempt: Attempt,
  source: Source,
  rowsByLabel: Record<string, unknown>,
  version: Version,
): Promise<runs.AfterSpan> {
  const { pipeline, claim, id, log, signal, directory, dependencies } = attempt;
  const shared = {
    unit: pipeline.calendar.unit,
    partition: attempt.span.first,
    log,
    signal,
    directory,
  };
  const previous = ({ id }: Output): Written | undefined => {
    const load = claim.loads.find(({ target }) => target === id);
    return load && { rows: load.rows!, fingerprint: load.fingerprint! };
  };

  if (attempt.periods.length > 1) throw new PermanentError('A span of several partitions has no write');
  const labels = pipeline.outputs.map(({ label }) => label);
  const unknown = Object.keys(Object(rowsByLabel) as object).find((label) => !labels.includes(label));
  if (unknown !== undefined)
    throw new PermanentError(`Expected rows under ${labels.join(', ')}, got '${unknown}'`);

  // Everything is read first, so that no lock is held while waiting on a source.
  const staged = new Map<Output, StagedRows>();
  for (const output of pipeline.outputs) {
    const { label, target } = output;
    const scope = scopeFor(pipeline, output, attempt.member);
    staged.set(
      output,
      await attempt.race(() =>
        spoolRows(rowsByLabel?.[label], { ...shared, target, scope, fetch: source.fetch }),
      ),
    );
  }

  const chores: ((query: Query) => Promise<unknown>)[] = [];
  const after = await dependencies.dataDb.transaction(
    async (session) => {
      await runs.lockWrite(session, id);
      const transaction: Transaction = {
        query: session.plainQuery,
        copy: session.copy,
        afterCommit: (chore) => chores.push(chore),
      };
      const entries: (Written & { target: string; isChanged: boolean })[] = [];
      for (const [output, rows] of staged) {
        const { target, checks, allowEmpty } = output;
        const scope = scopeFor(pipeline, output, attempt.member);
        const written = await attempt.race(() =>
          target.replace({
            ...{ ...shared, scope, rows, checks, allowEmpty, transaction },
            previous: previous(output),
            id: `${dependencies.project}-${claim.writeId}-${labels.indexOf(output.label)}`,
            assertCurrent: () => runs.assertCurrent(attempt.db, id),
            spend: (requests) => source.spend(target.quotas ?? [], requests),
          }),
        );
        entries.push({
          ...written,
          target: output.id,
          isChanged: written.fingerprint !== previous(output)?.fingerprint,
        });
      }
      const isReload = pipeline.outputs.some(previous);
      const result = !isReload
        ? 'loaded'
        : entries.some(({ isChanged }) => isChanged)
          ? 'changed'
          : 'unchanged';
      return recordLoad(session, attempt, {
        ...version,
        partitions: [{ key: shared.partition.key, entries, result }],
      });
    },
    { signal: attempt.stopped },
  );

  // The run waits for these, or the next reload would grow the table before the space is free.
  for (const chore of chores) {
    await dependencies.dataDb
      .session((session) => chore(session.plainQuery), Context.current().cancellationSignal)
      .catch((error: unknown) => log.warn(`upkeep after the write failed: ${describeError(error)}`));
  }
  return after;
}
