import { idents } from '../core/sql-text.js';
import type { Db } from '../store/database.js';
import type { Rehearsal, RehearsalOptions } from '../targets/phases/rehearse.js';
import type { SpanWrite } from '../targets/phases/span-write.js';
import type { SpanLoad, Spooled } from '../targets/phases/spool.js';
import { relationOf, rowsIn } from '../targets/postgres/catalog.js';
import { mergeSpan } from '../targets/postgres/merge.js';
import { replaceSpan } from '../targets/postgres/replace.js';

/** A rehearsal gives way to a run that is writing the same rows. */
const LOCK_TIMEOUT = '3s';

/**
 * Writes for real, in a transaction that is rolled back. Only so does a query see what it would in a run:
 * the new rows of the tables before it, beside those of other partitions.
 */
export function rehearseInPostgres(
  db: Db,
  spooled: Spooled[],
  { pipeline, span, signal, log }: SpanLoad,
  { limit }: RehearsalOptions,
): Promise<Map<Spooled, Rehearsal>> {
  const { unit } = pipeline.calendar;
  return db.transaction(
    async ({ plainQuery: query, copy }) => {
      await query(`select set_config('lock_timeout', $1, true)`, [LOCK_TIMEOUT]);
      const rehearsals = new Map<Spooled, Rehearsal>();
      for (const part of spooled) {
        const { output, scope, routing, rows, routed } = part;
        const { target, merge, checks, allowEmpty } = output;
        // It may not have been deployed yet.
        await target.prepare({
          unit,
          scope: output.scope,
          dimension: pipeline.each?.dimension,
          mergeBy: merge?.by,
          dryRun: false,
          query,
          warn: log.warn,
        });

        const write: SpanWrite = {
          unit,
          partitions: span,
          scope,
          routing,
          rows: routed?.of(span) ?? rows,
          checks,
          allowEmpty,
          transaction: { query, copy, afterCommit: () => {} },
          signal,
        };
        const { failures } = await (merge ? mergeSpan(target, merge, write) : replaceSpan(target, write));

        const written = rowsIn(target, relationOf(target), write);
        const columns = idents([target.partitionColumn, ...target.columns.map(({ name }) => name)]);
        const [counted] = await query<{ count: string }>(`select count(*) from ${written}`);
        rehearsals.set(part, {
          rowCount: Number(counted!.count),
          rows: await query(`select ${columns} from ${written} limit $1`, [limit]),
          failures: [...failures.values()],
        });
      }
      return rehearsals;
    },
    { rollBack: true, signal },
  );
}
