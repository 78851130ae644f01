import type { DateTime } from 'luxon';
import type { Rows } from './rows.js';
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

/** What a pipeline's last step gives for a target. */
export type RowsFor<Row, Time extends string, Filled extends PropertyKey, Batch> = Rows<
  Scoped<Row, Filled> & Timed<Time, Batch>
>;
