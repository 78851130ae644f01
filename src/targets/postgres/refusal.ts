import { PermanentError } from '../../core/errors.js';
import { quote, truncate } from '../../core/text.js';

interface DatabaseError extends Error {
  code: string;
  detail?: string;
  where?: string;
}

/** The SQLSTATE classes that blame the data or the statement, and so would recur on a retry. */
const REFUSALS = /^(0A|21|22|23|3F|42|44|54|P0)\w{3}$/;

export function isRefusal(error: unknown): error is DatabaseError {
  return (
    error instanceof Error && 'severity' in error && 'code' in error && REFUSALS.test(String(error.code))
  );
}

/** Makes a refusal permanent, with the row and column that COPY was at. Other errors pass untouched. */
export function explained(table: string, error: unknown): unknown {
  if (!isRefusal(error)) return error;
  const [, row, column] = /^COPY .*?, line (\d+)(?:, column (.*?): )?/m.exec(error.where ?? '') ?? [];
  const place = row && `row ${row}${column ? `, column ${quote(column)}` : ''}`;
  const detail = error.detail ? `. ${truncate(error.detail, 400)}` : '';
  return new PermanentError([table, place, error.message + detail].filter(Boolean).join(': '));
}
