// Made-up balance transactions and advertising spend. A day's are the same on every machine, every time.
import { createHash } from 'node:crypto';
import type { Transaction } from '../billing.js';
import type { Spend } from '../reports.js';

export const DAY_SECONDS = 86_400;

export const OPENED = Date.UTC(2023, 0, 1) / 1000;

const KINDS = [
  { share: 0.84, category: 'charge', type: 'charge', scale: 1 },
  { share: 0.06, category: 'refund', type: 'refund', scale: -1 },
  { share: 0.03, category: 'fee', type: 'stripe_fee', scale: -0.02 },
  { share: 0.03, category: 'payout', type: 'payout', scale: -20 },
  { share: 0.02, category: 'partial_capture_reversal', type: 'refund', scale: -0.2 },
  { share: 0.01, category: 'dispute', type: 'adjustment', scale: -1 },
  { share: 0.01, category: 'other_adjustment', type: 'adjustment', scale: 0.1 },
];

// Yen have no decimals, so their minor unit is the yen itself.
const CURRENCIES = [
  { share: 0.6, currency: 'usd' },
  { share: 0.2, currency: 'eur' },
  { share: 0.1, currency: 'gbp' },
  { share: 0.1, currency: 'jpy' },
];

/** The transactions of the UTC day that starts at `midnight`, in Unix seconds. */
export function seededDay(midnight: number): Transaction[] {
  // Subscriptions renew on the first, so that day takes more than one page.
  const isFirstOfMonth = new Date(midnight * 1000).getUTCDate() === 1;
  const count = (isFirstOfMonth ? 170 : 20) + Math.floor(dice(`${midnight}`)() * 60);

  return Array.from({ length: count }, (_, index) => {
    const id = `txn_${midnight.toString(36)}${index.toString(36).padStart(2, '0')}`;
    const roll = dice(id);
    const { category, type, scale } = pick(KINDS, roll());
    const amount = Math.round((900 + roll() ** 2 * 24_000) * scale);
    const fee = feeOn(category, amount);
    const created = midnight + Math.floor(roll() * DAY_SECONDS);
    const { currency } = pick(CURRENCIES, roll());
    return { id, created, currency, type, reporting_category: category, amount, fee, net: amount - fee };
  });
}

function feeOn(category: string, amount: number): number {
  if (category === 'charge') return Math.round(amount * 0.029) + 30;
  return category === 'dispute' ? 1500 : 0;
}

export function seededSpend(account: string, day: string): Spend[] {
  return ['brand', 'search', 'video'].map((campaign) => {
    const roll = dice(`${account} ${day} ${campaign}`);
    const clicks = Math.floor(roll() * 500);
    return { day, campaign, clicks, cents: Math.round(clicks * (20 + roll() * 60)) };
  });
}

/** Gives up to eight numbers in [0, 1) that depend only on the seed. */
function dice(seed: string): () => number {
  const bytes = createHash('sha256').update(seed).digest();
  let used = 0;
  return () => bytes.readUInt32BE(4 * used++) / 2 ** 32;
}

function pick<Choice extends { share: number }>(choices: Choice[], roll: number): Choice {
  return choices.find(({ share }) => (roll -= share) < 0) ?? choices[0]!;
}
