import type { DateTime } from 'luxon';
import type { Checks } from './checks.js';
import type { BulkSource, Rows } from './rows.js';
import type { Target } from './target.js';

export type RowOf<T> = T extends Target<infer Row> ? Row : never;
export type TimeOf<T extends Target> = T['partitionColumn'];

/** The engine fills the columns of the scope and the member, so rows may leave them out. */
type Scoped<Row, Filled extends PropertyKey> = [Filled] extends [never]
  ? Row
  : Omit<Row, Filled> & Partial<Row>;

type Moment = string | Date | DateTime;

/** Only its partition column tells where in a span a row belongs. A user's own target may not name it in its type. */
type Timed<Time extends string, Batch> = string extends Time
  ? unknown
  : [Batch] extends [never]
    ? Partial<Record<Time, Moment | null>>
    : Record<Time, Moment>;

type RowFor<T extends Target, Filled extends PropertyKey, Batch> = Scoped<RowOf<T>, Filled> &
  Timed<TimeOf<T>, Batch>;

/** What a pipeline's last step gives for a target, or for each of several under its label. */
type RowsFor<Into, Filled extends PropertyKey, Batch> = Into extends Target
  ? Rows<RowFor<Into, Filled, Batch>>
  : { [Label in keyof Into]: RowsFor<Into[Label], Filled, Batch> };

/** Whether `replace` was given one target or several by label. Overloads would say it too, but in long errors. */
export type Into<One, Several, Kind> = [Several] extends [never]
  ? One
  : Kind extends 'target'
    ? One
    : Several;

export type ChecksFor<Into> = Into extends Target
  ? Checks<RowOf<Into>>
  : { [Label in keyof Into]?: Checks<RowOf<Into[Label]>> };

type Awaitable<T> = T | Promise<T>;

/**
 * A last step's function. If its rows don't fit, its type is a sentence that names the column,
 * which the compiler then prints in place of a dozen lines about iterators.
 */
export type Supplier<Context, Given, Into, Filled extends PropertyKey, Batch> = [Given] extends [
  Awaitable<RowsFor<Into, Filled, Batch>>,
]
  ? (context: Context) => Given | NoInfer<Awaitable<RowsFor<Into, Filled, Batch>>>
  : NoInfer<Complaint<Awaited<Given>, Into, Filled, Batch>>;

type Complaint<Given, Into, Filled extends PropertyKey, Batch> = Into extends Target
  ? Given extends BulkSource
    ? never
    : Given extends Iterable<infer Row> | AsyncIterable<infer Row>
      ? Misfits<Row, RowFor<Into, Filled, Batch>>
      : 'Expected the function to return rows: an array, an iterable, a file or sql()'
  : {
      [Label in keyof Into & string]: Label extends keyof Given
        ? Complaint<Given[Label], Into[Label], Filled, Batch>
        : `Expected the function to return rows under '${Label}'`;
    }[keyof Into & string];

type Misfits<Row, Wanted> = Row extends Wanted
  ? never
  : {
      [Column in keyof Wanted & string]: Column extends keyof Row
        ? Row[Column] extends Wanted[Column]
          ? never
          : `The column '${Column}' can't take ${Described<Exclude<Row[Column], Wanted[Column]>>}`
        : Record<never, never> extends Pick<Wanted, Column>
          ? never
          : `The rows lack the column '${Column}'`;
    }[keyof Wanted & string];

interface Kinds {
  'a string': string;
  'a number': number;
  'a bigint': bigint;
  'a boolean': boolean;
  'a Date': Date;
  null: null;
  undefined: undefined;
}

type Described<Value> = Value extends Kinds[keyof Kinds]
  ? { [Kind in keyof Kinds]: Value extends Kinds[Kind] ? Kind : never }[keyof Kinds]
  : 'this type';
