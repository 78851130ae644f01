// What can be wrong with params, in plain words.
import { DateTime } from 'luxon';
import { didYouMean, plural, quote, someOf } from '../text.js';
import { branchesOf, choicesOf, isCoercedDate, typesOf, type JsonSchema } from './param-schema.js';

export interface ParamFault {
  /** The param's name, then the way into its value. Empty for the params as a whole. */
  path: string[];
  message: string;
}

/** What a schema reports. All but `message` and `path` are zod's own. */
export interface Issue {
  message: string;
  path?: PropertyKey[];
  code?: string;
  expected?: string;
  origin?: string;
  minimum?: number | bigint;
  maximum?: number | bigint;
  inclusive?: boolean;
  values?: unknown[];
  divisor?: number;
}

const TYPES: Partial<Record<string, string>> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  integer: 'a whole number',
  bigint: 'a whole number',
  boolean: 'true or false',
  date: 'a date such as 2025-01-31',
  array: 'a JSON list',
  tuple: 'a JSON list',
  object: 'a JSON object',
  record: 'a JSON object',
};
const COUNTED: Partial<Record<string, string>> = { string: 'character', array: 'item' };
const STOCK_MESSAGE = /^(Invalid (input|option|number)|Too (small|big))\b/;
/** A smaller count of milliseconds lies before 1974, and is far likelier a year, a date or seconds. */
const LEAST_MILLISECONDS = 1e11;

/** A message that the schema's author wrote is kept. */
export function faultOf(issue: Issue, input: unknown, schema: JsonSchema = {}): ParamFault {
  const path = (issue.path ?? []).map(String);
  const value = path.reduce((parent, name) => (parent as Record<string, unknown> | null)?.[name], input);
  const inner = path.reduce((parent, name) => childOf(parent, name) ?? {}, schema);
  const expected = STOCK_MESSAGE.test(issue.message) && expectation(issue, inner);
  const got = value === undefined ? 'nothing' : quote(value);
  return { path, message: expected ? `Expected ${expected}, got ${got}.` : issue.message };
}

function expectation(issue: Issue, schema: JsonSchema): string | undefined {
  const { inclusive = true, origin = '' } = issue;
  const amount = (bound: number | bigint = 0): string => {
    if (origin === 'date') return new Date(Number(bound)).toISOString();
    return COUNTED[origin] ? plural(Number(bound), COUNTED[origin]) : String(bound);
  };
  const choices = issue.values ?? choicesOf(schema);
  if (choices) return `one of ${someOf(choices.map(quote), 10)}`;
  switch (String(issue.code)) {
    case 'invalid_type':
      return TYPES[schema.type === 'integer' ? 'integer' : String(issue.expected)];
    case 'invalid_union':
      return [...new Set(typesOf(schema).map((type) => TYPES[type] ?? type))].join(' or ');
    case 'too_small':
      return `${inclusive ? 'at least' : 'more than'} ${amount(issue.minimum)}`;
    case 'too_big':
      return `${inclusive ? 'at most' : 'less than'} ${amount(issue.maximum)}`;
    case 'not_multiple_of':
      return `a multiple of ${issue.divisor}`;
    default:
      return undefined;
  }
}

/** Finds what the schema would take without a word, and then change: it drops unknown keys, for one. */
export function silentChanges(value: unknown, schema: JsonSchema, path: string[]): ParamFault[] {
  if (typeof value === 'number' && !Number.isFinite(value))
    return [{ path, message: `Expected a finite number, got ${value}.` }];
  if (isCoercedDate(schema) && isDoubtfulDate(value))
    return [{ path, message: `Expected ${TYPES.date}, got ${quote(value)}.` }];
  if (typeof value !== 'object' || value === null || value instanceof Date) return [];

  return Object.entries(value).flatMap(([name, item]) => {
    const child = childOf(schema, name);
    if (child) return silentChanges(item, child, [...path, name]);
    const known = branchesOf(schema).flatMap(({ properties = {} }) => Object.keys(properties));
    const hint = didYouMean(name, known) || ` It takes ${known.join(', ') || 'none'}.`;
    return item === undefined ? [] : [{ path, message: `There is no key ${quote(name)}.${hint}` }];
  });
}

/** The schema of a key or an index. Undefined if the object that holds it takes no such key. */
export function childOf(schema: JsonSchema, name: string): JsonSchema | undefined {
  const children = branchesOf(schema).flatMap((branch): JsonSchema[] => {
    const { type, properties, additionalProperties, prefixItems, items } = branch;
    if (type !== undefined && type !== 'object' && type !== 'array') return [];
    if (properties && Object.hasOwn(properties, name)) return [properties[name]!];
    if (properties && !additionalProperties) return [];
    const child = prefixItems?.[Number(name)] ?? items ?? additionalProperties;
    return [typeof child === 'object' ? child : {}];
  });
  if (children.length > 0) return children.length === 1 ? children[0] : { anyOf: children };
  return branchesOf(schema).some(({ properties }) => properties) ? undefined : {};
}

/** `new Date` reads 2025 as a moment of 1970, 2025-02-30 as a day in March, and 03/04/2025 the American way. */
function isDoubtfulDate(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) < LEAST_MILLISECONDS;
  const date = typeof value === 'string' && /^[\d/.-]+(?=$|[T ])/.exec(value.trim())?.[0];
  // A number and then a word is a day and its month.
  if (!date || /^\d+ [a-z]/i.test(value)) return false;
  return !/^\d{4}\b/.test(date) || !DateTime.fromISO(date.replaceAll('/', '-')).isValid;
}
