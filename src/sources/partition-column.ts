import { parseType } from '../core/define/column-types.js';
import type { ValueOptions } from '../core/define/rows.js';
import { partitionValue, usualPartitionType } from '../core/define/table.js';
import type { Column } from '../core/define/target.js';
import type { Conversion } from '../values/rule.js';
import { conversion, encodeValue } from '../values/rules.js';
import type { Field, SpoolOptions } from './layout.js';
import { misfit, unplaced } from './misfit.js';

const DATE = parseType('date');

/** How a file's values of type `from` fill a field. */
export function conversionFor(field: Field, from: string, options: ValueOptions): Conversion {
  const own = conversion(from, parseType(field.type), options);
  if (!field.takesDays) return own;
  const attempt = (convert: Conversion, raw: string): string => {
    const value = `(${convert.value(raw)})`;
    return `case when ${convert.fits?.(raw, value) ?? 'true'} then ${value}::varchar end`;
  };
  return {
    value: (raw) => `coalesce(${attempt(own, raw)}, ${attempt(conversion(from, DATE, options), raw)})`,
  };
}

/** Encodes the partition column of objects, which may give it whatever the pipeline's options. */
export class PartitionCells {
  readonly #start: string;
  /** Unknown until it is needed. */
  #column: Column | undefined;
  #hasOwnValues: boolean;

  constructor(private readonly options: SpoolOptions) {
    this.#start = partitionValue(options.partition, options.unit);
    this.#column = options.givenColumn;
    this.#hasOwnValues = options.givenColumn !== undefined;
  }

  /** The type of the values, unless all that rows did was to name the partition being loaded. */
  get givenType(): string | undefined {
    return this.#hasOwnValues ? this.#column!.type : undefined;
  }

  needsType(row: unknown): boolean {
    return !this.#column && Reflect.get(Object(row) as object, this.options.target.partitionColumn) != null;
  }

  async learnType(): Promise<void> {
    const { target, partitionType } = this.options;
    this.#column = { name: target.partitionColumn, type: await partitionType(), nullable: true };
  }

  encode(value: unknown, place: () => string): string | undefined {
    const column = this.#column;
    if (!column) return this.#start;
    if (value == null) {
      if (!column.nullable) throw unplaced(place(), column.name);
      return undefined;
    }
    const text = encodeValue(value, parseType(column.type)) ?? this.#asDay(value);
    if (this.#namesPartition(value)) return text ?? this.#start;
    if (text === undefined) throw misfit(place(), column, value);
    this.#hasOwnValues = true;
    return text;
  }

  /** A day can be named in a column of instants, as it can in one of dates. */
  #asDay(value: unknown): string | undefined {
    const isDay = this.options.unit !== 'hour' && typeof value === 'string' && /^[\d-]+$/.test(value);
    return isDay ? encodeValue(value, DATE) : undefined;
  }

  #namesPartition(value: unknown): boolean {
    const { givenColumn, unit } = this.options;
    if (givenColumn) return false;
    const text = encodeValue(value, parseType(usualPartitionType(unit)));
    return text !== undefined && Date.parse(text) === Date.parse(this.#start);
  }
}
