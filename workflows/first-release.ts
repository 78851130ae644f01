// A backfill that 0.1.0 started replays through this loop, which must issue the commands that it did then.
// At its first new question it is told of the upgrade, waits for its children, and goes on in the present form.
import { condition, continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { BackfillEnd, BackfillInput, ChildRun, Wait } from '../src/protocol.js';
import { bookkeeping } from './activities.js';
import { Alarm } from './alarm.js';
import { endOf, startRun } from './children.js';
import { Semaphore } from './semaphore.js';

export interface FirstReleaseInput {
  id: string;
  round: number;
  cursor: number;
}

type Answer =
  { kind: 'batch'; stage: number; concurrency: number; runs: ChildRun[] } | Wait | { kind: 'upgraded' };

export async function fanOutAsFirstReleased({ id, round, cursor }: FirstReleaseInput): Promise<BackfillEnd> {
  const alarm = new Alarm();
  const places = new Semaphore();
  const drain = (): Promise<void> => condition(() => places.hasVacancy(1));
  let stage: number | undefined;

  while (!workflowInfo().continueAsNewSuggested) {
    alarm.arm();
    const answer = (await bookkeeping.nextBatch({ id, round, cursor })) as Answer;
    if (answer.kind === 'upgraded') break;
    if (answer.kind === 'wait') {
      await alarm.sleep(answer);
    } else if (answer.runs.length === 0) {
      await drain();
      const end = await bookkeeping.closeBackfill({ id, round });
      if (end) return end;
    } else {
      if (answer.stage !== stage) await drain();
      stage = answer.stage;
      let halted = false;
      for (const run of answer.runs) {
        await condition(() => places.hasVacancy(answer.concurrency));
        if (halted) break;
        places.acquire(run.workflowId);
        endOf(run, startRun(run)).then(
          ({ halt }) => {
            halted ||= halt === true;
            places.release(run.workflowId);
          },
          () => {},
        );
      }
    }
  }
  // These children would be terminated with this execution.
  await drain();
  return continueAsNew<(input: BackfillInput) => Promise<BackfillEnd>>({ id, round, inherited: [] });
}
