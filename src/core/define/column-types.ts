import type { DateTime } from 'luxon';
import { InputError } from '../errors.js';
import type { Column } from './target.js';
import { didYouMean, quote } from '../text.js';

/** Each type under the name that PostgreSQL's catalog gives it, with its other spellings. */
const SPELLINGS = {
  text: [],
  varchar: ['character varying'],
  bpchar: ['char', 'character'],
  int2: ['smallint'],
  int4: ['integer', 'int'],
  int8: ['bigint'],
  numeric: ['decimal'],
  float4: ['real'],
  float8: ['double precision', 'float'],
  bool: ['boolean'],
  date: [],
  timestamp: ['timestamp without time zone'],
  timestamptz: ['timestamp with time zone'],
  time: ['time without time zone'],
  uuid: [],
  json: [],
  jsonb: [],
  bytea: [],
  interval: [],
  inet: [],
  cidr: [],
  macaddr: [],
  xml: [],
} as const;

export type BaseType = keyof typeof SPELLINGS;
type Spelling<Base extends BaseType> = Base | (typeof SPELLINGS)[Base][number];

const BASE_OF = new Map(
  Object.entries(SPELLINGS).flatMap(([base, others]) =>
    [...others, base].map((spelling) => [spelling, base as BaseType] as const),
  ),
);

/** A type name taken apart. */
export interface ColumnType {
  /** `other` is a type that only PostgreSQL can check, such as an enum. */
  base: BaseType | 'other';
  /** The most characters of a text, digits of a numeric, or decimals of a second. */
  size: number | undefined;
  /** A numeric's decimals. */
  scale: number | undefined;
  isArray: boolean;
}

const TYPE_NAME = /^([a-z][a-z\d ]*?) ?(?:\((\d+)(?:, ?(\d+))?\))?( with(?:out)? time zone)?(\[\])?$/;
const QUALIFIED_NAME = /^[a-z_]\w*\.[a-z_]\w*(\(\d+\))?(\[\])?$/i;
const SIZED: readonly string[] = ['varchar', 'bpchar', 'numeric', 'timestamp', 'timestamptz', 'time'];

export function parseType(name: string): ColumnType {
  const [, head = '', size, scale, zone = ''] = TYPE_NAME.exec(name.toLowerCase()) ?? [];
  const base = BASE_OF.get(head + zone) ?? 'other';
  const isArray = name.endsWith('[]');
  if (size === undefined) return { base, size: base === 'bpchar' ? 1 : undefined, scale: undefined, isArray };
  return {
    base: SIZED.includes(base) && (scale === undefined || base === 'numeric') ? base : 'other',
    size: Number(size),
    scale: base === 'numeric' ? Number(scale ?? 0) : undefined,
    isArray,
  };
}

/** The type of an array's elements. */
export function elementOf({ base, size, scale }: ColumnType): ColumnType {
  return { base, size, scale, isArray: false };
}

/** Reads a declaration such as `numeric(10,2)?`. What passes is safe to put in SQL. */
export function parseDeclaration(declared: string): Omit<Column, 'name'> {
  const type = declared.trim().replace(/ ?\?$/, '');
  if (parseType(type).base === 'other' && !QUALIFIED_NAME.test(type)) {
    const hint =
      didYouMean(type, [...BASE_OF.keys()]) ||
      " Name a type of your own with its schema, as in 'public.mood'.";
    throw new InputError(
      `Expected a PostgreSQL type such as 'text', 'bigint' or 'numeric(10,2)?', got ${quote(declared)}.${hint}`,
    );
  }
  return { type, nullable: declared.trim().endsWith('?') };
}

type ValueOf<Type extends string> = Type extends `${infer Element}[]`
  ? readonly (ValueOf<Element> | null)[]
  : Type extends `${infer Head}(${string})${infer Tail}`
    ? ValueOf<`${Head}${Tail}`>
    : Type extends Spelling<'int2' | 'int4' | 'float4' | 'float8'>
      ? number
      : Type extends Spelling<'int8' | 'numeric'>
        ? number | bigint | string
        : Type extends Spelling<'bool'>
          ? boolean
          : Type extends Spelling<'date' | 'timestamp' | 'timestamptz'>
            ? string | Date | DateTime
            : Type extends 'json' | 'jsonb'
              ? NonNullable<unknown>
              : Type extends 'bytea'
                ? Uint8Array
                : string;

type Flat<T> = { [K in keyof T]: T[K] } & {};

/** The row that a pipeline supplies for these column declarations. Nullable columns may be left out. */
export type RowFor<Columns extends Record<string, string>> = Flat<
  {
    -readonly [K in keyof Columns as Columns[K] extends `${string}?` ? never : K]: ValueOf<
      Lowercase<Columns[K]>
    >;
  } & {
    -readonly [K in keyof Columns as Columns[K] extends `${string}?` ? K : never]?:
      (Columns[K] extends `${infer Type}?` ? ValueOf<Lowercase<Type>> : never) | null | undefined;
  }
>;
