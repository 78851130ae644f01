// A fraction gets the nearest value. A whole number has to stay as it is.
import type { ValueOptions } from '../core/define/rows.js';
import { matches } from './duck-sql.js';
import {
  adviceOnNumber,
  exactText,
  isFloatType,
  isNotANumber,
  isNumberType,
  isNumeral,
  isOutside,
  numeral,
} from './number.js';
import { asText, reversible, type Conversion, type Rule } from './rule.js';

/** A whole number of more digits than this counts as a measurement, and gets the nearest value too. */
const WHOLE_DIGITS = 37;
const WHOLE = String.raw`([+-]?\d{1,${WHOLE_DIGITS}})(\.0*)?`;
const ONLY_WHOLE = new RegExp(`^${WHOLE}$`);

/** The exact value of a whole double in PostgreSQL, whose own cast to numeric keeps 15 digits. */
function exactly(whole: string): string {
  const unit = 2n ** 62n;
  const high = `trunc(${whole} / ${unit})`;
  return `(${high}::bigint::numeric * ${unit} + (${whole} - ${high} * ${unit})::bigint)`;
}

export function float(bits: 32 | 64, duckType: string): Rule {
  const cast = (value: string): string => `try_cast(${value} as ${duckType})`;

  const fitsAsNumeral = (text: string): string => `isfinite(${cast(text)})
    and (${cast(text)} <> 0 or not ${matches(text, '[^eE]*[1-9].*')})
    and (not ${matches(text, WHOLE)} or try_cast(${cast(text)} as hugeint) = try_cast(${text} as hugeint))`;

  function fromFloat(from: string, { nan }: ValueOptions): Conversion {
    const kept = (raw: string): string => (nan === 'keep' ? `isnan(${raw}) or ` : '');
    if (from === duckType) return { value: (raw) => raw, fits: (raw) => `(${kept(raw)}isfinite(${raw}))` };
    return {
      // Widened as it is written, 0.1 stays 0.1.
      value: (raw) =>
        cast(from === 'FLOAT' ? `if(${raw} % 1 = 0, ${raw}::double::varchar, ${asText(raw)})` : raw),
      fits: (raw, value) => `(${kept(raw)}isfinite(${value}) and (${value} <> 0 or ${raw} = 0)
        and (${raw} % 1 <> 0 or abs(${raw}) > ${Number.MAX_SAFE_INTEGER} or ${value} = ${raw}))`,
    };
  }

  return {
    expected: () => `a finite number that ${bits} bits can hold`,

    fromObject(value) {
      const text = typeof value === 'number' ? String(value) : exactText(value);
      if (text === undefined || !isNumeral(text)) return undefined;
      const stored = bits === 32 ? Math.fround(Number(text)) : Number(text);
      if (!Number.isFinite(stored) || (stored === 0 && /^[^e]*[1-9]/i.test(text))) return undefined;
      if (typeof value === 'number' && !Number.isSafeInteger(value)) return text;
      const whole = ONLY_WHOLE.exec(text)?.[1];
      return whole === undefined || BigInt(stored) === BigInt(whole) ? text : undefined;
    },

    fromText(_, options) {
      if (options.nan !== 'keep') {
        return { value: (raw) => numeral(raw, options), fits: (_, value) => fitsAsNumeral(value) };
      }
      return {
        value: (raw) => `if(${isNotANumber(raw, 'VARCHAR')}, 'NaN', ${numeral(raw, options)})`,
        fits: (_, value) => `(${value} = 'NaN' or ${fitsAsNumeral(value)})`,
      };
    },

    fromTyped(from, _, options) {
      if (isFloatType(from)) return fromFloat(from, options);
      // DuckDB's cast of a long decimal misses the nearest value, and PostgreSQL's reading of its text doesn't.
      if (from.startsWith('DECIMAL')) return { value: asText, fits: (_, value) => fitsAsNumeral(value) };
      return isNumberType(from) ? reversible(from, duckType) : undefined;
    },

    fromQuery(query) {
      const { value, cast, from } = query;
      if (from === 'int2' || (from === 'int4' && bits === 64)) return [];
      const unfit = [isOutside(query, '-Infinity', 'Infinity')];
      if (from === 'float4' || (from === 'float8' && bits === 64)) return unfit;
      const exact = `${value}::text::numeric`;
      const largest = from === 'float8' ? Number.MAX_SAFE_INTEGER : `1e${WHOLE_DIGITS} - 1`;
      return [
        ...unfit,
        `case when ${exact} % 1 = 0 and abs(${exact}) <= ${largest} then ${exactly(`${cast}::float8`)} <> ${exact} end`,
      ];
    },

    usual(_, { decimal }) {
      const decimals = decimal === ',' ? '' : String.raw`(\.\d{1,20})?`;
      return String.raw`-?\d{1,${bits === 32 ? 7 : 15}}${decimals}`;
    },

    advice: (value, _, options) => adviceOnNumber(value, options),
    duckType: () => duckType,
  };
}
