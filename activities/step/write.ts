import { Context } from '@temporalio/activity';
import type { Query } from '../../src/core/define/context.js';
import { describeError, PermanentError } from '../../src/core/errors.js';
import type { Output } from '../../src/core/define/pipeline.js';
import type { StagedRows, Transaction, Written } from '../../src/core/define/target.js';
import { spoolRows } from '../../src/sources/spool.js';
import * as runs from '../../src/store/runs.js';
import type { Attempt } from './attempt.js';
import type { Source } from './fetch.js';

type Version = Pick<runs.LoadRecord, 'version' | 'params'>;

export async function finishWithoutTable(attempt: Attempt, version: Version): Promise<undefined> {
  await runs.recordLoad(attempt.db, attempt.report(), {
    ...version,
    entries: [{ target: '' }],
    result: 'loaded',
  });
}

/** Replaces the partition in every target, and updates the ledger, in one fenced transaction. */
export async function replaceRows(
  attempt: Attempt,
  source: Source,
  rowsByLabel: Record<string, unknown>,
  version: Version,
): Promise<number> {
  const { pipeline, claim, id, log, signal, directory, dependencies } = attempt;
  const shared = {
    unit: pipeline.calendar.unit,
    partition: pipeline.calendar.partition(attempt.period),
    log,
    signal,
    directory,
  };
  const previous = ({ id }: Output): Written | undefined => {
    const load = claim.loads.find(({ target }) => target === id);
    return load && { rows: load.rows!, fingerprint: load.fingerprint! };
  };

  const labels = pipeline.outputs.map(({ label }) => label);
  const unknown = Object.keys(Object(rowsByLabel) as object).find((label) => !labels.includes(label));
  if (unknown !== undefined)
    throw new PermanentError(`Expected rows under ${labels.join(', ')}, got '${unknown}'`);

  // Everything is read first, so that no lock is held while waiting on a source.
  const staged = new Map<Output, StagedRows>();
  for (const output of pipeline.outputs) {
    const { label, target, scope } = output;
    staged.set(
      output,
      await attempt.race(() =>
        spoolRows(rowsByLabel?.[label], { ...shared, target, scope, fetch: source.fetch }),
      ),
    );
  }

  const chores: ((query: Query) => Promise<unknown>)[] = [];
  const entries = await dependencies.dataDb.transaction(
    async (session) => {
      await runs.lockWrite(session, id);
      const transaction: Transaction = {
        query: session.plainQuery,
        copy: session.copy,
        afterCommit: (chore) => chores.push(chore),
      };
      const entries: (Written & { target: string; isChanged: boolean })[] = [];
      for (const [output, rows] of staged) {
        const { target, scope, checks, allowEmpty } = output;
        const written = await attempt.race(() =>
          target.replace({
            ...{ ...shared, scope, rows, checks, allowEmpty, transaction },
            previous: previous(output),
            id: `${dependencies.project}-${claim.token}-${labels.indexOf(output.label)}`,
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
      await runs.recordLoad(session, attempt.report(), { ...version, entries, result });
      return entries;
    },
    { signal: attempt.stopped },
  );

  // The run waits for these, or the next reload would grow the table before the space is free.
  for (const chore of chores) {
    await dependencies.dataDb
      .session((session) => chore(session.plainQuery), Context.current().cancellationSignal)
      .catch((error: unknown) => log.warn(`upkeep after the write failed: ${describeError(error)}`));
  }
  return entries.reduce((total, { rows }) => total + rows, 0);
}
