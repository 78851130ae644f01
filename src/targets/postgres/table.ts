import { z } from 'zod';
import type { RowFor } from '../../core/define/column-types.js';
import { identifier, shapeOf, tableOptions, type TableOptions } from '../../core/define/table.js';
import type { Target } from '../../core/define/target.js';
import { quote } from '../../core/text.js';
import * as v from '../../core/validate.js';
import { inspectTable } from './inspect.js';
import { prepareTable } from './prepare.js';
import { replacePartition } from './replace.js';

const tableName = z.string().refine(
  (name) => {
    const parts = name.split('.');
    return parts.length <= 2 && parts.every((part) => identifier.safeParse(part).success);
  },
  { error: ({ input }) => `Expected 'table' or 'schema.table', each of 1 to 63 bytes, got ${quote(input)}` },
);

/** A PostgreSQL table whose rows are replaced a partition at a time. `name` may be `schema.table`. */
export function table<const Columns extends Record<string, string>>(
  name: string,
  options: TableOptions<Columns>,
): Target<RowFor<Columns>> {
  v.validate('Table name', tableName, name);
  const shape = shapeOf(name, v.validate(`Table ${quote(name)}`, v.options(tableOptions), options));
  return {
    kind: 'target',
    ...shape,
    prepare: (setup) => prepareTable(shape, setup),
    replace: (write) => replacePartition(shape, write),
    inspect: (inspection) => inspectTable(shape, inspection),
  };
}
