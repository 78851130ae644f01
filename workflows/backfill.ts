import {
  ApplicationFailure,
  CancellationScope,
  ChildWorkflowFailure,
  continueAsNew,
  executeChild,
  isCancellation,
  setCurrentDetails,
  workflowInfo,
} from '@temporalio/workflow';
import {
  RUN_FAILED,
  WORKFLOWS,
  type BackfillEnd,
  type BackfillInput,
  type PlanPage,
  type Progress,
  type RunEnd,
} from '../src/protocol.js';
import { bookkeeping } from './activities.js';
import { Alarm } from './alarm.js';
import type { partitionRun } from './partition-run.js';
import { Semaphore } from './semaphore.js';

/** Runs a stored plan, with a child workflow for each partition. Triggers and ticks use it too. */
export async function backfill(input: BackfillInput): Promise<BackfillEnd> {
  let end: BackfillEnd;
  try {
    end = await fanOut(input);
  } catch (error) {
    if (isCancellation(error)) {
      const abandoned = 'Its workflow was cancelled in Temporal';
      await CancellationScope.nonCancellable(() => bookkeeping.closeBackfill({ ...input, abandoned }));
    }
    throw error;
  }
  if (end.state !== 'failed') return end;
  throw ApplicationFailure.nonRetryable(`${end.failed} of ${end.total} partitions failed`, 'BackfillFailed');
}

async function fanOut({ id, round, cursor }: BackfillInput): Promise<BackfillEnd> {
  const alarm = new Alarm();
  const children = new Semaphore();
  const progress: Progress = { total: 0, done: 0, failed: 0 };
  let stage: number | undefined;

  while (!workflowInfo().continueAsNewSuggested) {
    alarm.arm();
    const page = await bookkeeping.nextBatch({ id, round, cursor });
    if (page.kind === 'wait') {
      await alarm.sleep(page);
    } else if (page.runs.length > 0) {
      if (page.stage !== stage) await children.drain();
      stage = page.stage;
      Object.assign(progress, page.progress);
      cursor = (await startRuns(page, children, progress)) ?? cursor;
    } else {
      await children.drain();
      const end = await bookkeeping.closeBackfill({ id, round, cursor });
      if (end) return end;
      // `retry` has added runs meanwhile.
      cursor = 0;
    }
  }
  // Continuing as new would terminate the children that are still running.
  await children.drain();
  return continueAsNew<typeof backfill>({ id, round, cursor });
}

/** Starts a batch's runs as places free up. Returns the last one that it started. */
async function startRuns(
  page: PlanPage,
  children: Semaphore,
  progress: Progress,
): Promise<number | undefined> {
  const report = (): void =>
    setCurrentDetails(
      `${page.heading}\n\n${progress.done} of ${progress.total} done, ${progress.failed} failed`,
    );
  let halted = false;
  let last: number | undefined;

  report();
  for (const run of page.runs) {
    await children.vacancy(page.concurrency);
    if (halted) break;
    children.start(async () => {
      const { state, halt } = await runChild(run);
      halted ||= halt === true;
      if (state !== 'cancelled') progress[state]++;
      report();
    });
    last = run.run;
  }
  return last;
}

/** A failed partition is a result like any other, so that it doesn't stop the rest. */
async function runChild({ workflowId, ...input }: PlanPage['runs'][number]): Promise<RunEnd> {
  try {
    return await executeChild<typeof partitionRun>(WORKFLOWS.run, {
      workflowId,
      args: [input],
      staticSummary: `${input.pipeline} ${input.key}`,
    });
  } catch (error) {
    if (CancellationScope.current().consideredCancelled) throw error;
    const cause = error instanceof ChildWorkflowFailure ? error.cause : error;
    if (cause instanceof ApplicationFailure && cause.type === RUN_FAILED) return cause.details![0] as RunEnd;
    await bookkeeping.abandonRun({
      run: input.run,
      error: `Stopped in Temporal: ${(cause as Error).message}`,
    });
    return { kind: 'end', state: 'failed' };
  }
}
