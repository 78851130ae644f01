import type { TriedTable } from '../core/api/try.js';
import type { Query } from '../core/define/context.js';
import { columnNames } from '../core/define/table.js';
import { idents } from '../core/sql-text.js';
import type { Db } from '../store/database.js';
import { logDropped } from '../targets/phases/span-write.js';
import type { SpanLoad, Spooled } from '../targets/phases/spool.js';
import { spanWriteOf, writeInPlace } from '../targets/phases/write.js';
import { relationOf, rowsIn } from '../targets/postgres/catalog.js';
import { isRefusal } from '../targets/postgres/refusal.js';
import type { RehearsalOptions } from './local.js';

/** A rehearsal gives way to a run that is writing the same rows. */
const LOCK_TIMEOUT = '3s';

/**
 * Writes for real, in a transaction that is rolled back. Only so does a query see what it would in a run:
 * the new rows of the tables before it, beside those of other partitions.
 */
export function rehearseInPostgres(
  db: Db,
  spooled: Spooled[],
  load: SpanLoad,
  { limit }: RehearsalOptions,
): Promise<Map<Spooled, TriedTable>> {
  const { pipeline, span, signal, log } = load;
  return db.transaction(
    async ({ plainQuery: query, copy }) => {
      await query(`select set_config('lock_timeout', $1, true)`, [LOCK_TIMEOUT]);
      const transaction = { query: outlivingRefusals(query), copy, afterCommit: () => {} };
      const tables = new Map<Spooled, TriedTable>();
      for (const part of spooled) {
        const { target, scope, merge } = part.output;
        // It may not have been deployed yet.
        await target.prepare({
          unit: pipeline.calendar.unit,
          scope,
          dimension: pipeline.each?.dimension,
          mergeBy: merge?.by,
          dryRun: false,
          query,
          warn: log.warn,
        });
        const write = spanWriteOf(part, span, load, { transaction });
        const { failures, dropped } = await writeInPlace(target, part.output, write);
        logDropped(log, target.name, part.routed?.dropped ?? dropped);
        const written = rowsIn(target, relationOf(target), write);
        const [counted] = await query<{ count: string }>(`select count(*) from ${written}`);
        tables.set(part, {
          name: target.name,
          rowCount: Number(counted!.count),
          rows: await query(`select ${idents(columnNames(target))} from ${written} limit $1`, [limit]),
          failures: [...failures.values()],
        });
      }
      return tables;
    },
    { rollBack: true, signal },
  );
}

/** A check whose SQL is wrong would end the transaction, in which the rows are still to be read. */
function outlivingRefusals(query: Query): Query {
  return async <Row>(text: string, values?: readonly unknown[]) => {
    await query('savepoint tidemark_statement');
    return query<Row>(text, values).catch(async (error: unknown) => {
      if (isRefusal(error)) await query('rollback to savepoint tidemark_statement');
      throw error;
    });
  };
}
