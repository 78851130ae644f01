import { isInteger, isSafeNumber, parse } from 'lossless-json';

/** A number as it was written. A column takes it with every digit. */
export class ExactNumber {
  constructor(readonly digits: string) {}

  /** Keeps it out of a step's result, where it would become a plain object. */
  get [Symbol.toStringTag](): string {
    return 'ExactNumber';
  }

  toString(): string {
    return this.digits;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.digits;
  }
}

/**
 * `JSON.parse` that loses no digit. A whole number past 2^53 becomes a bigint, and any other number that is too
 * long becomes an object that columns take as that number, and `String()` as its digits.
 */
export function exactJson<T = unknown>(text: string): T {
  return parse(text, undefined, (digits) => {
    if (isSafeNumber(digits)) return Number(digits);
    return isInteger(digits) ? BigInt(digits) : new ExactNumber(digits);
  }) as T;
}
