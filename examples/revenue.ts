// Sorts balance transactions into revenue, by Stripe's `reporting_category`.
import type { Partition, StepFetch } from 'tidemark';
import { transactionsIn, type Transaction } from './billing.js';

export interface Revenue {
  currency: string;
  gross: number;
  refunds: number;
  disputes: number;
  fees: number;
  /** What is neither revenue nor a cost of it, and categories that are not known here. It is no part of `net`. */
  other: number;
  net: number;
  transactions: number;
}

/** Every category that Stripe lists, by the column that it counts in. */
export const CATEGORIES = {
  gross: ['charge', 'charge_failure', 'partial_capture_reversal', 'platform_earning'],
  refunds: ['refund', 'refund_failure', 'platform_earning_refund'],
  disputes: ['dispute', 'dispute_reversal'],
  fees: ['fee', 'network_cost', 'tax'],
  // The account's own spending, and corrections whose cause only a person can tell.
  other: [
    'climate_order_purchase',
    'climate_order_refund',
    'contribution',
    'issuing_dispute',
    'issuing_transaction',
    'other_adjustment',
  ],
  // These move money that was earned or spent elsewhere, so they are left out.
  movements: [
    'advance',
    'advance_funding',
    'anticipation_repayment',
    'connect_collection_transfer',
    'connect_reserved_funds',
    'financing_paydown',
    'financing_paydown_reversal',
    'financing_payout',
    'financing_payout_reversal',
    'issuing_authorization_hold',
    'issuing_authorization_release',
    'payout',
    'payout_reversal',
    'risk_reserved_funds',
    'topup',
    'topup_reversal',
    'transfer',
    'transfer_reversal',
    'unreconciled_customer_funds',
  ],
};

type Bucket = keyof typeof CATEGORIES;

function bucketOf(category: string): Bucket {
  const buckets = Object.keys(CATEGORIES) as Bucket[];
  return buckets.find((bucket) => CATEGORIES[bucket].includes(category)) ?? 'other';
}

const NOTHING = { gross: 0, refunds: 0, disputes: 0, fees: 0, other: 0, net: 0, transactions: 0 };

export async function pullRevenue(partition: Partition, fetch: StepFetch): Promise<Revenue[]> {
  return revenueByCurrency(await transactionsIn(partition, fetch));
}

export function revenueByCurrency(transactions: Transaction[]): Revenue[] {
  const rows = new Map<string, Revenue>();
  for (const { currency, reporting_category: category, amount, fee, net } of transactions) {
    const bucket = bucketOf(category);
    if (bucket === 'movements') continue;
    const row = rows.get(currency) ?? { currency, ...NOTHING };
    rows.set(currency, row);
    row.transactions += 1;

    if (bucket === 'other') {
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
