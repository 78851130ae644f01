// What BigQuery does to a table as time passes. The figures are from https://cloud.google.com/bigquery/quotas.
import { createHash } from 'node:crypto';
import { quota, type Quota } from '../../core/define/quota.js';
import { PermanentError } from '../../core/errors.js';
import { iso } from '../../core/text.js';
import type { Partition } from '../../core/time/calendar.js';
import { DAY, formatDuration, HOUR } from '../../core/time/duration.js';
import type { TableResource } from './schema.js';

const MOST_PARTITIONS = 10_000;

/** How often a table that is partitioned on a column may be changed. */
export function defaultQuotas(name: string): Quota[] {
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 6);
  const prefix = `bigquery_${name.split('.').at(-1)!.replace(/\W/g, '_').slice(0, 40)}_${hash}`;
  return [
    quota(`${prefix}_day`, { limit: 30_000, per: '24h' }),
    quota(`${prefix}_burst`, { limit: 50, per: '10s' }),
  ];
}

function partitionLifetime({ timePartitioning }: TableResource): number {
  return Number(timePartitioning?.expirationMs ?? Infinity);
}

/** A load job into an expired partition succeeds, and its rows are deleted at once. */
export function refuseIfExpired(name: string, table: TableResource, { key, start }: Partition): void {
  const lifetime = partitionLifetime(table);
  // BigQuery reads a date as UTC's, whatever the calendar's zone.
  const boundary = start.toUTC(0, { keepLocalTime: table.timePartitioning?.type !== 'HOUR' });
  if (boundary.toMillis() + lifetime > Date.now()) return;
  throw new PermanentError(
    `${name}: Its partitions expire after ${formatDuration(lifetime)}, so the rows of ${key} would vanish on ` +
      "arrival. Raise or remove the table's partition_expiration_days. In BigQuery's free sandbox, that takes billing.",
  );
}

/** What will go wrong later, though loads succeed today. */
export function warningsAbout(name: string, table: TableResource): string[] {
  const warnings: string[] = [];
  const lifetime = partitionLifetime(table);
  if (Number.isFinite(lifetime)) {
    warnings.push(
      `${name}: Its partitions expire after ${formatDuration(lifetime)}. Older ones are refused, and those that ` +
        "BigQuery deletes still show as done. To keep them, remove the table's partition_expiration_days.",
    );
  }
  if (table.expirationTime) {
    warnings.push(
      `${name}: BigQuery will delete it at ${iso(Number(table.expirationTime))}, and its partitions will still ` +
        "show as done. To keep it, remove the table's expiration_timestamp.",
    );
  }
  if (table.timePartitioning?.type === 'HOUR' && lifetime > MOST_PARTITIONS * HOUR) {
    warnings.push(
      `${name}: BigQuery allows a table ${MOST_PARTITIONS.toLocaleString('en-US')} partitions, which hours reach in ` +
        `${Math.floor((MOST_PARTITIONS * HOUR) / DAY)} days. Then loads fail. Use daily partitions, or let old ones expire.`,
    );
  }
  return warnings;
}
