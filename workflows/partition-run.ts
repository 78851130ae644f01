import { ApplicationFailure, continueAsNew, workflowInfo } from '@temporalio/workflow';
import { RUN_FAILED, type RunEnd, type RunInput } from '../src/protocol.js';
import { steps } from './activities.js';
import { Alarm } from './alarm.js';

/** Loads one partition: an activity for each step, and a timer for each wait. */
export async function partitionRun(input: RunInput): Promise<RunEnd> {
  const alarm = new Alarm();
  while (!workflowInfo().continueAsNewSuggested) {
    alarm.arm();
    const summary = `${input.pipeline} ${input.key}: ${input.step}`;
    const outcome = await steps.runStep.executeWithOptions({ summary }, [input]);

    if (outcome.kind === 'next') input = { ...input, step: outcome.step };
    else if (outcome.kind === 'wait') await alarm.sleep(outcome);
    else if (outcome.state === 'failed')
      throw ApplicationFailure.nonRetryable(outcome.error, RUN_FAILED, outcome);
    else return outcome;
  }
  return continueAsNew<typeof partitionRun>(input);
}
