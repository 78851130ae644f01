import type { TableShape } from './table.js';
import type { Target } from './target.js';

/** A table of the ledger's own database, or a destination whose rows are checked on the worker. */
export type BuiltIn =
  | { kind: 'postgres'; table: TableShape }
  | {
      kind: 'local';
      /** Set if it has no place for another value of the partition column than the partition's start. */
      keepsOnlyStarts?: boolean;
    };

const MARK = Symbol.for('tidemark.builtIn');

/** The mark is on `replace`, so that a target which copies one of ours and wraps that method is still called. */
export function markBuiltIn(builtIn: BuiltIn, replace: Target['replace']): Target['replace'] {
  return Object.assign(replace, { [MARK]: builtIn });
}

/** Undefined for a user's own target. */
export function builtInOf(target: Target): BuiltIn | undefined {
  const method = Object(Reflect.get(target, 'replace')) as { [MARK]?: BuiltIn };
  return method[MARK];
}
