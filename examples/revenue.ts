// Sorts balance transactions into revenue, by Stripe's `reporting_category`.
import type { Partition, StepFetch } from 'tidemark';
import { transactionsIn, type Transaction } from './billing.js';

export interface Revenue {
  currency: string;
  gross: number;
  refunds: number;
  disputes: number;
  fees: number;
  /** Categories that are not known here. It is no part of `net`. */
  other: number;
  net: number;
  transactions: number;
}

const BUCKETS = new Map<string, 'gross' | 'refunds' | 'disputes' | 'fees'>([
  ['charge', 'gross'],
  ['partial_capture_reversal', 'gross'],
  ['charge_failure', 'gross'],
  ['refund', 'refunds'],
  ['refund_failure', 'refunds'],
  ['dispute', 'disputes'],
  ['dispute_reversal', 'disputes'],
  ['fee', 'fees'],
  ['tax', 'fees'],
]);

/** These move money that was earned or spent elsewhere, so they are left out. */
const MOVEMENTS = new Set([
  ...['payout', 'payout_reversal', 'topup', 'topup_reversal', 'transfer', 'transfer_reversal'],
  ...['advance', 'advance_funding', 'anticipation_repayment', 'connect_collection_transfer'],
  ...['connect_reserved_funds', 'risk_reserved_funds'],
  ...['issuing_authorization_hold', 'issuing_authorization_release'],
]);

const NOTHING = { gross: 0, refunds: 0, disputes: 0, fees: 0, other: 0, net: 0, transactions: 0 };

export async function pullRevenue(partition: Partition, fetch: StepFetch): Promise<Revenue[]> {
  return revenueByCurrency(await transactionsIn(partition, fetch));
}

export function revenueByCurrency(transactions: Transaction[]): Revenue[] {
  const rows = new Map<string, Revenue>();
  for (const { currency, reporting_category: category, amount, fee, net } of transactions) {
    if (MOVEMENTS.has(category)) continue;
    const row = rows.get(currency) ?? { currency, ...NOTHING };
    rows.set(currency, row);
    row.transactions += 1;

    const bucket = BUCKETS.get(category);
    if (!bucket) {
      row.other += net;
      continue;
    }
    // Money going out is negative at the source, and positive in these columns.
    row[bucket] += bucket === 'gross' ? amount : -amount;
    if (bucket !== 'fees') row.fees += fee;
    row.net = row.gross - row.refunds - row.disputes - row.fees;
  }
  return [...rows.values()];
}
