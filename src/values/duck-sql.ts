// Pieces of DuckDB's SQL. Its own casts are too willing: they read 1.5 as 2, 0x10 as 16 and 01/02/03 as
// the year 1. So text has to match a pattern first.
import { duckText } from '../core/sql-text.js';

export function matches(value: string, pattern: string): string {
  return `regexp_full_match(${value}, ${duckText(pattern)})`;
}

/** The value if it matches, or else null. */
export function matching(value: string, pattern: string): string {
  return `nullif(regexp_extract(${value}, ${duckText(`^(?:${pattern})$`)}), '')`;
}

export function replace(value: string, pattern: string, by: string): string {
  return `regexp_replace(${value}, ${duckText(pattern)}, ${duckText(by)}, 'g')`;
}

export function trimmed(raw: string): string {
  return `trim(${raw}, ' \t\r\u00a0')`;
}

/** Evaluates `value` once, however often `use` repeats it. */
export function letting(name: string, value: string, use: (name: string) => string): string {
  return `list_transform([${value}], lambda ${name}: ${use(name)})[1]`;
}
