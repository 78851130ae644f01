import { elementOf, type ColumnType } from '../core/define/column-types.js';
import type { ValueOptions } from '../core/define/rows.js';
import { duckText } from '../core/sql-text.js';
import { matching, replace } from './duck-sql.js';
import { after, fromTypedFile, UNFIT, type Conversion, type Rule } from './rule.js';

const ELEMENT = String.raw`"([^"\\]|\\.)*"|[^\s"\\{},]([^"\\{},]*[^\s"\\{},])?`;
const ARRAY = String.raw`(?s)\s*\{\s*((${ELEMENT})\s*(,\s*(${ELEMENT})\s*)*)?\}\s*`;

const each = (list: string, result: string): string => `list_transform(${list}, lambda item: ${result})`;

/** A DuckDB list of the texts in PostgreSQL's text for an array of one dimension, or null if it is none. */
export function elementsOf(text: string): string {
  const written = `regexp_extract_all(${matching(text, ARRAY)}, ${duckText(`(?s)${ELEMENT}`)})`;
  const unquoted = replace('item[2:-2]', String.raw`(?s)\\(.)`, String.raw`\1`);
  return each(written, `case when item[1] = '"' then ${unquoted} when upper(item) <> 'NULL' then item end`);
}

/** A list becomes PostgreSQL's text for an array, if each of its elements fits. */
function fromList(element: Conversion): Conversion {
  const value = `(${element.value('item')})`;
  const escaped = replace(`${value}::varchar`, String.raw`["\\]`, String.raw`\\\0`);
  const written = `coalesce('"' || ${escaped} || '"', 'NULL')`;
  const fits = `item is null or coalesce(${value} is not null and ${element.fits?.('item', value) ?? 'true'}, false)`;
  return {
    value: (raw) => `'{' || array_to_string(${each(raw, written)}, ',') || '}'`,
    fits: (raw) => `not list_contains(${each(raw, fits)}, false)`,
    needsQuotes: true,
  };
}

/** An array fits if each element is null or fits. */
export function arrayOf(ruleFor: (element: ColumnType) => Rule): Rule {
  const fromListOf = (from: string, to: ColumnType, options: ValueOptions): Conversion =>
    fromList(fromTypedFile(ruleFor(to), from, elementOf(to), options));

  return {
    expected: (to) => `an array, each element ${ruleFor(to).expected(elementOf(to))}`,

    fromObject(value, to) {
      if (!Array.isArray(value)) return undefined;
      const elements = Array.from(value, (element) => {
        if (element == null) return 'NULL';
        const encoded = ruleFor(to).fromObject(element, elementOf(to));
        return encoded === undefined ? undefined : `"${encoded.replace(/["\\]/g, '\\$&')}"`;
      });
      return elements.includes(undefined) ? undefined : `{${elements.join(',')}}`;
    },

    fromText(to, options) {
      const flat = after(elementsOf, fromListOf('VARCHAR', to, options));
      const isRounded = to.size !== undefined || /^(date|time)/.test(to.base);
      if (isRounded) return flat;
      // PostgreSQL changes no element of the other types, so it may judge an array of several dimensions.
      const isDeep = (raw: string): string => `starts_with(${raw}, '{{')`;
      return {
        value: (raw) => `if(${isDeep(raw)}, ${raw}, ${flat.value(raw)})`,
        fits: (raw, value) => `(${isDeep(raw)} or ${flat.fits!(raw, value)})`,
        needsQuotes: true,
      };
    },

    fromTyped: (from, to, options) =>
      from.endsWith('[]') ? fromListOf(from.slice(0, -2), to, options) : UNFIT,

    fromQuery({ value, cast, from }, to) {
      const element = { value: 'pair.value', cast: 'pair.converted', from };
      const unfit = ruleFor(to).fromQuery(element, elementOf(to));
      if (unfit.length === 0) return [];
      const values = from === 'text' || from === 'varchar' ? `${value}::text[]` : value;
      return [
        `exists (select from unnest(${values}, ${cast}) as pair (value, converted)
          where case ${unfit.map((condition) => `when ${condition} then true`).join(' ')} end)`,
      ];
    },

    advice: (value, to, options) => ruleFor(to).advice?.(value, elementOf(to), options),
  };
}
