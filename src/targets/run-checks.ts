import type { CheckContext, CheckFunction } from '../core/define/checks.js';
import type { Query } from '../core/define/context.js';
import { describeError, PermanentError } from '../core/errors.js';
import { ident, idents, subquery } from '../core/sql-text.js';
import type { TableShape } from '../core/define/table.js';
import type { PartitionWrite } from '../core/define/target.js';
import { plural, quote, truncate } from '../core/text.js';

const SAMPLE = 3;

/** A partition's new rows, somewhere that SQL can reach them and readers can't. */
export interface Candidate extends Pick<CheckContext, 'rowCount' | 'previousRowCount'> {
  /** Runs a query in which `new_rows` names them. */
  query: Query;
  /** Whether an error of `query` is the statement's fault, and not the connection's. */
  isRefusal: (error: unknown) => boolean;
}

export type Rules = Pick<PartitionWrite, 'partition' | 'checks' | 'allowEmpty'>;

/** Selects each combination of `columns` that repeats, with how often. */
export function repeats(columns: readonly string[]): string {
  const list = idents(columns);
  return `select ${list}, count(*)::integer as "(rows)" from new_rows group by ${list} having count(*) > 1`;
}

/** Throws, naming the first check that fails and a sample of the rows at fault. */
export async function runChecks(table: TableShape, rules: Rules, candidate: Candidate): Promise<void> {
  const { partition, checks } = rules;
  const fail = (check: string, problem: string): never => {
    throw new PermanentError(`${table.name}: ${check} failed for ${partition.key}: ${problem}`);
  };
  const countProblem = problemWithCount(rules, candidate);
  if (countProblem) fail(...countProblem);

  const unique = (checks.unique ?? []).map((columns) => [columns].flat());
  const named: (readonly [string, string | CheckFunction])[] = [
    ...(table.key.length > 0 ? [[`key (${table.key.join(', ')})`, repeats(table.key)] as const] : []),
    ...(checks.notNull ?? []).map(
      (column) => [`notNull (${column})`, `select * from new_rows where ${ident(column)} is null`] as const,
    ),
    ...unique.map((columns) => [`unique (${columns.join(', ')})`, repeats(columns)] as const),
    ...Object.entries(checks.custom ?? {}).map(([name, check]) => [quote(name), check] as const),
  ];
  for (const [name, check] of named) {
    const problem = await problemWith(check, rules, candidate);
    if (problem !== undefined) fail(`Check ${name}`, problem);
  }
}

function problemWithCount(
  { checks: { minRows = 0, maxRows = Infinity, maxDrop = 1 }, allowEmpty }: Rules,
  { rowCount, previousRowCount }: Candidate,
): [check: string, problem: string] | undefined {
  const got = `got ${plural(rowCount, 'row')}`;
  const stored = plural(previousRowCount, 'row');
  if (rowCount === 0 && previousRowCount > 0 && !allowEmpty) {
    return [
      'The load',
      `It has no rows, and would erase the ${stored} stored. If that is right, set allowEmpty.`,
    ];
  }
  if (rowCount < minRows) return ['Check minRows', `Expected at least ${plural(minRows, 'row')}, ${got}.`];
  if (rowCount > maxRows) return ['Check maxRows', `Expected at most ${plural(maxRows, 'row')}, ${got}.`];
  if ((previousRowCount - rowCount) / previousRowCount > maxDrop) {
    const percent = Number((maxDrop * 100).toFixed(6));
    return ['Check maxDrop', `Expected at most ${percent}% fewer than the ${stored} stored, ${got}.`];
  }
  return undefined;
}

async function problemWith(
  check: string | CheckFunction,
  { partition }: Rules,
  { rowCount, previousRowCount, query, isRefusal }: Candidate,
): Promise<string | undefined> {
  // A lost connection is no verdict on the rows, and a check that catches an error can't go on without it.
  let queryError: unknown;
  const watched: Query = <Row>(text: string, values?: readonly unknown[]) =>
    query<Row>(text, values).catch((error: unknown) => {
      queryError ??= error;
      throw error;
    });
  let verdict: unknown;
  try {
    verdict = await (typeof check === 'string'
      ? watched(`select * from ${subquery(check)} as faults limit ${SAMPLE}`)
      : check({ partition, rowCount, previousRowCount, query: watched }));
  } catch (error) {
    if (queryError === undefined) return describeError(error);
  }
  if (queryError !== undefined) {
    if (isRefusal(queryError)) return describeError(queryError);
    throw queryError as Error;
  }
  if (Array.isArray(verdict)) return verdict.length > 0 ? `For example ${sampleOf(verdict)}` : undefined;
  if (typeof verdict === 'boolean') return verdict ? undefined : 'It returned false.';
  return `Expected it to return true, false or the rows at fault, got ${typeof verdict}.`;
}

function sampleOf(rows: unknown[]): string {
  const bigintsAsText = (_: string, value: unknown): unknown =>
    typeof value === 'bigint' ? String(value) : value;
  return rows
    .slice(0, SAMPLE)
    .map((row) => truncate(String(JSON.stringify(row, bigintsAsText)), 400))
    .join(', ');
}
