/** A name as PostgreSQL and DuckDB read it, whatever its case and characters. */
export function ident(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function idents(names: readonly string[]): string {
  return names.map(ident).join(', ');
}

/** A query that is safe inside parentheses, even if it ends with a semicolon or a comment. */
export function subquery(text: string): string {
  return `(\n${text.trimEnd().replace(/;(\s*--[^\n']*)*$/, '')}\n)`;
}

/** A text as a constant in DuckDB's SQL. */
export function duckText(value: string): string {
  return `'${value.replaceAll("'", "''").replaceAll('\0', "' || chr(0) || '")}'`;
}
