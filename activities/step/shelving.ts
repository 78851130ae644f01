// A run's part in holds and undo.
import { scopeFor, type Output } from '../../src/core/define/pipeline.js';
import { PermanentError } from '../../src/core/errors.js';
import { keepFor } from '../../src/core/plan/rewrites.js';
import type { Session } from '../../src/store/database.js';
import type { WriteResult } from '../../src/targets/phases/write.js';
import { saveNewRows } from '../../src/targets/postgres/move.js';
import { layoutOf, openShelf, type Shelf } from '../../src/targets/postgres/shelf.js';
import type { Attempt } from './attempt.js';

export type Shelves = Map<Output, Shelf>;

/** Where the run's held or replaced rows go. Empty if it sets none aside. */
export async function openShelves({ db, pipeline, claim }: Attempt): Promise<Shelves> {
  const keep = claim.isHold ? null : keepFor(pipeline, claim.keep);
  const shelves: Shelves = new Map();
  if (keep === undefined) return shelves;
  for (const output of pipeline.outputs) {
    // The plan refuses this, but the pipeline may have been changed since.
    if (output.merge) throw new PermanentError(`A merge into ${output.target.name} can't be held or undone.`);
    const owner = { backfill: claim.backfill, pipeline: pipeline.name, target: output.id, keep };
    shelves.set(output, await openShelf(db, owner, layoutOf(pipeline, output)));
  }
  return shelves;
}

/** Applies a write, so that queries and checks see what they would, and then keeps only a copy of its rows. */
export async function holding(
  attempt: Attempt,
  session: Session,
  shelves: Shelves,
  write: () => Promise<WriteResult>,
): Promise<WriteResult> {
  await session.script('savepoint tidemark_hold');
  const result = await write();
  const partitions = attempt.span.partitions.filter((_, index) => 'written' in result.outcomes[index]!);
  if (partitions.length === 0) return result;

  await session.script('set constraints all immediate');
  const directory = await attempt.directory();
  const saved: (() => Promise<void>)[] = [];
  for (const [output, shelf] of shelves) {
    const scope = scopeFor(attempt.pipeline, output, attempt.member);
    saved.push(await saveNewRows(session, shelf, { partitions, scope, directory }));
  }
  await session.script('rollback to savepoint tidemark_hold');
  for (const shelve of saved) await shelve();
  return result;
}
