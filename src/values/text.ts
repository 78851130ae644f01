import { plural } from '../core/text.js';
import { exactText, hasLostDigits, ifItHasItsDigits, isFloatType } from './number.js';
import { after, asText, type Rule } from './rule.js';

/** PostgreSQL has no NUL, and UTF-8 no lone surrogate. */
export const isStorable = (value: string): boolean => !/[\0\p{Surrogate}]/u.test(value);

export const text: Rule = {
  expected({ size }) {
    const length = size === undefined ? '' : `of at most ${plural(size, 'character')} `;
    return `text ${length}with no NUL or lone surrogate`;
  },

  fromObject(value, { size = Infinity }) {
    const string = exactText(value);
    if (string === undefined || !isStorable(string)) return undefined;
    return string.length <= size || [...string].length <= size ? string : undefined;
  },

  fromText: ({ size }) => ({
    value: (raw) => raw,
    fits(raw) {
      const isClean = `not contains(${raw}, chr(0))`;
      return size === undefined ? isClean : `${isClean} and length(${raw}) <= ${size}`;
    },
    needsQuotes: true,
  }),

  fromTyped: (from, to) =>
    isFloatType(from) ? ifItHasItsDigits(from, after(asText, text.fromText(to, {}))) : undefined,

  fromQuery(query, { base, size }) {
    if (size === undefined) return hasLostDigits(query);
    const widest = base === 'bpchar' ? 'bpchar' : 'text';
    return [...hasLostDigits(query), `${query.cast}::${widest} <> ${query.value}::${widest}`];
  },
};
