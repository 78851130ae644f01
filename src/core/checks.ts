import { z } from 'zod';
import * as v from './validate.js';

/** What a partition's new rows must satisfy before readers see them. */
export interface Checks<Row = Record<string, unknown>> {
  minRows?: number;
  maxRows?: number;
  notNull?: readonly (keyof Row & string)[];
}

export const checksSchema: z.ZodType<Checks> = v.options({
  minRows: z.int().min(0).optional(),
  maxRows: z.int().min(0).optional(),
  notNull: z.array(z.string()).optional(),
});

/** The columns that checks name, so that a definition can refuse unknown ones. */
export function checkedColumns(checks: Checks): string[] {
  return [...(checks.notNull ?? [])];
}
