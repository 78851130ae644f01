import { CancelledFailure, Context } from '@temporalio/activity';
import { causesOf, describeError, UnreachableError } from '../src/core/errors.js';
import { LIMITS } from '../src/core/limits.js';
import { canonicalJson, parseParams } from '../src/core/define/params.js';
import type { Pipeline } from '../src/core/define/pipeline.js';
import { encodeResult } from '../src/core/define/result.js';
import type { RunInput, StepOutcome } from '../src/protocol.js';
import * as runs from '../src/store/runs.js';
import type { Dependencies } from './dependencies.js';
import { Attempt } from './step/attempt.js';
import { contextFor } from './step/context.js';
import { Source } from './step/fetch.js';
import { checkUpstream, isLoadedSincePlanned } from './step/preconditions.js';
import { handleSetback } from './step/setback.js';
import { finishWithoutTable, replaceRows } from './step/write.js';

/** Does a run's next step. Throwing means that the worker or the database let it down, and Temporal retries. */
export async function runStep(dependencies: Dependencies, input: RunInput): Promise<StepOutcome> {
  const { config, db, workflows, logger } = dependencies;
  const { info } = Context.current();
  const pipeline = config.pipelines.find(({ name }) => name === input.pipeline);
  if (!pipeline) {
    // During a rollout another worker may have it.
    const error = `The worker's config has no pipeline '${input.pipeline}'. Restart the workers with the new config.`;
    if (info.attempt < LIMITS.lostAttempts) throw new Error(error);
    await runs.abandonRun(db, input.run, error);
    return { kind: 'end', state: 'failed', error };
  }

  const claim = await runs.claimRun(db, input.run, pipeline, info.currentAttemptScheduledTimestampMs);
  const outcome =
    claim.state === 'running' ? await attemptStep(dependencies, pipeline, input, claim) : outcomeOf(claim);
  // A slot or a turn may be free now. The upkeep loop makes up for a wake that fails.
  if (outcome.kind !== 'next') {
    workflows
      .wakeRuns()
      .catch((error: unknown) => logger.debug(`could not wake runs: ${describeError(error)}`));
  }
  return outcome;
}

function outcomeOf(claim: Exclude<runs.Claim, runs.WorkingClaim>): StepOutcome {
  if (claim.state === 'waiting') return { kind: 'wait', why: claim.why, ms: claim.resumeIn ?? undefined };
  return {
    kind: 'end',
    state: claim.state,
    halt: claim.halt,
    error: claim.error ?? undefined,
    rows: claim.rows ?? undefined,
  };
}

async function attemptStep(
  dependencies: Dependencies,
  pipeline: Pipeline,
  input: RunInput,
  claim: runs.WorkingClaim,
): Promise<StepOutcome> {
  const attempt = new Attempt(dependencies, pipeline, input, claim);
  const source = new Source(attempt);
  try {
    return await work(attempt, source);
  } catch (thrown) {
    // The reason for stopping is the truth, whatever an SDK or the step has wrapped it in.
    const error = attempt.stop(thrown);
    await source.settle();
    if (error instanceof CancelledFailure && error.message === 'WORKER_SHUTDOWN') {
      await runs.handOver(attempt.db, attempt.report());
      attempt.log.info('handed over');
      return { kind: 'next', step: attempt.step.name };
    }
    if (isLost(error)) {
      attempt.log.warn(`attempt lost: ${describeError(error)}`);
      throw error;
    }
    return await handleSetback(attempt, source, error);
  } finally {
    await attempt.close();
  }
}

/** Whether an error is the engine's bad luck, and not the step's fault. */
function isLost(error: unknown): boolean {
  const kinds = [runs.Superseded, UnreachableError, CancelledFailure];
  return causesOf(error).some((cause) => kinds.some((kind) => cause instanceof kind));
}

async function work(attempt: Attempt, source: Source): Promise<StepOutcome> {
  const { db, pipeline, claim, step } = attempt;
  const params = await parseParams(pipeline, JSON.parse(claim.params));
  const version = { version: pipeline.version, params: canonicalJson(params) };

  if (claim.results.length === 0) {
    const inputs = await checkUpstream(attempt);
    if (isLoadedSincePlanned(attempt, version.params, inputs)) {
      await runs.endRun(db, attempt.report());
      attempt.log.info('done by another run');
      return { kind: 'end', state: 'done' };
    }
  }

  const context = contextFor(attempt, source, params);
  const result = await attempt.race(() => step.work(context));
  const next = pipeline.steps[claim.results.length + 1];
  if (next) {
    await runs.finishStep(db, attempt.report(), encodeResult(result));
    return { kind: 'next', step: next.name };
  }

  const rows = await (pipeline.outputs.length > 0
    ? replaceRows(attempt, source, result as Record<string, unknown>, version)
    : finishWithoutTable(attempt, version));
  attempt.log.info('done', { rows });
  return { kind: 'end', state: 'done', rows };
}
