import { iso } from '../src/core/text.js';
import {
  workflowIds,
  type BackfillEnd,
  type BackfillInput,
  type PlanPage,
  type Wait,
} from '../src/protocol.js';
import * as store from '../src/store/backfills.js';
import type { Dependencies } from './dependencies.js';

/** Small enough that the workflow can continue as new soon after Temporal suggests it. */
const RUNS_PER_PAGE = 200;

export async function nextBatch(
  { db, project }: Dependencies,
  { id, round, cursor }: BackfillInput,
): Promise<PlanPage | Wait> {
  const backfill = await store.findBackfill(db, id);
  const isOver = backfill?.round !== round || backfill.endedAt !== null;
  if (!isOver && backfill.startsAt > backfill.now) {
    return {
      kind: 'wait',
      why: `scheduled for ${iso(backfill.startsAt)}`,
      ms: backfill.startsAt - backfill.now,
    };
  }

  const unfinished = isOver ? [] : await store.unfinishedRunsAfter(db, id, cursor, RUNS_PER_PAGE);
  const stage = unfinished[0]?.stage ?? 0;
  const nextStage = unfinished.findIndex((run) => run.stage !== stage);
  const { concurrency = 1, firstStep = '' } = backfill?.stages[stage] ?? {};
  const { total, done, failed } = await store.readProgress(db, id);
  return {
    kind: 'batch',
    stage,
    concurrency,
    runs: unfinished.slice(0, nextStage < 0 ? undefined : nextStage).map(({ run, pipeline, key }) => ({
      run,
      pipeline,
      key,
      step: firstStep,
      workflowId: workflowIds.run(project, pipeline, key, run),
    })),
    heading: backfill ? describeForUi(backfill) : '',
    progress: { total, done, failed },
  };
}

export async function closeBackfill(
  { db }: Dependencies,
  input: BackfillInput & { abandoned?: string },
): Promise<BackfillEnd | null> {
  if (!(await store.closeBackfill(db, input, input.abandoned))) return null;
  const { total, done, failed } = await store.readProgress(db, input.id);
  const state = (await store.findBackfill(db, input.id))?.state;
  return {
    kind: 'end',
    state: state === 'done' || state === 'failed' ? state : 'cancelled',
    total,
    done,
    failed,
  };
}

/** The Temporal UI renders Markdown, so what people typed is escaped. */
export function describeForUi({ actor, reason }: store.BackfillRow): string {
  const text = `Asked for by ${actor}${reason ? `: ${reason}` : ''}`;
  return text.replace(/\s+/g, ' ').replace(/[\\`*_[\]<>&~|@]|:(?=\/)|(?<=www)\./g, '\\$&');
}
