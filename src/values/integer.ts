import { matching } from './duck-sql.js';
import {
  adviceOnNumber,
  exactText,
  hasLostDigits,
  ifItHasItsDigits,
  isNumberType,
  isOutside,
  numeral,
} from './number.js';
import { reversible, type Rule } from './rule.js';

export function integer(bits: 16 | 32 | 64, duckType: string): Rule {
  const lowest = -(2n ** BigInt(bits - 1));
  const highest = -lowest - 1n;
  return {
    expected: () =>
      bits === 64
        ? 'a whole number of 64 bits (past 2^53, as an integer or a string, since floating point loses digits)'
        : `a whole number from ${lowest} to ${highest}`,

    fromObject(value) {
      const text = exactText(value) ?? '';
      if (!/^[+-]?\d+$/.test(text)) return undefined;
      const whole = BigInt(text);
      return lowest <= whole && whole <= highest ? String(whole) : undefined;
    },

    fromText(_, options) {
      // With no decimal mark given, 1.000 may be a thousand. And a spreadsheet's 1.23E+15 has lost digits.
      const zeros = options.decimal ? String.raw`\.0*` : String.raw`\.(0{0,2}|0{4,})`;
      const pattern = String.raw`[+-]?\d+(${zeros})?`;
      return { value: (raw) => `try_cast(${matching(numeral(raw, options), pattern)} as ${duckType})` };
    },

    fromTyped: (from) =>
      isNumberType(from) ? ifItHasItsDigits(from, reversible(from, duckType)) : undefined,

    fromQuery(query) {
      if (query.from === 'bool') return [];
      const isTooLarge = isOutside(query, `${lowest}.5`, `${highest}.5`);
      if (/^int\d$/.test(query.from)) return [isTooLarge];
      return [isTooLarge, ...hasLostDigits(query), `${query.cast} <> ${query.value}::text::numeric`];
    },

    usual: () => String.raw`0|-?[1-9]\d{0,${String(highest).length - 2}}`,
    advice: (value, _, options) => adviceOnNumber(value, options),
    duckType: () => duckType,
  };
}
