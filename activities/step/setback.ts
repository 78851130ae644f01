import { formatDuration, MINUTE, SECOND } from '../../src/core/time/duration.js';
import {
  causesOf,
  describeError,
  InputError,
  NotReady,
  PermanentError,
  RateLimited,
} from '../../src/core/errors.js';
import { LIMITS } from '../../src/core/limits.js';
import { allowance } from '../../src/core/define/quota.js';
import { plural, truncate } from '../../src/core/text.js';
import type { StepOutcome } from '../../src/protocol.js';
import { timeUntilRoom } from '../../src/store/quotas.js';
import { failRun, pauseRun, type Pause, type StepCounters } from '../../src/store/attempts.js';
import type { Attempt } from './attempt.js';
import type { Source } from './fetch.js';
import { QuotaWait } from './meter.js';
import { UpstreamWait } from './preconditions.js';
import { holdBack, Throttled } from './throttle.js';

/** Either a wait, or why the run fails. */
type Verdict = Pause | string;

/** A run wakes this long before its quota frees, so that Temporal's latency doesn't waste the window. */
const HEAD_START = 0.7 * SECOND;

/** Decides what an error means for the run, and records that. */
export async function handleSetback(attempt: Attempt, source: Source, error: unknown): Promise<StepOutcome> {
  const { db, step, log, dependencies } = attempt;
  const verdict = await judge(attempt, source, error);
  const printable = (text: string): string =>
    truncate(
      dependencies.redactor.hide(text.slice(0, 10 * LIMITS.errorLength)),
      LIMITS.errorLength,
    ).replaceAll('\0', '');

  if (typeof verdict === 'string') {
    const message = printable(`${step.name}: ${verdict}`);
    await failRun(db, attempt.report(), message);
    log.error('failed', { error: message, stack: signalIn(error) ? undefined : (error as Error).stack });
    return { kind: 'end', state: 'failed', error: message };
  }
  const why = printable(verdict.why);
  await pauseRun(db, attempt.report(), { ...verdict, why });
  log[verdict.wait === 'retry' ? 'warn' : 'info'](why, { waitMs: verdict.ms });
  return { kind: 'wait', why: truncate(why, 120), ms: verdict.ms };
}

/** The error that was thrown on purpose, however it has been wrapped. */
function signalIn(error: unknown): unknown {
  const kinds = [RateLimited, NotReady, PermanentError, InputError];
  return causesOf(error).find((cause) => kinds.some((kind) => cause instanceof kind));
}

async function judge(attempt: Attempt, source: Source, error: unknown): Promise<Verdict> {
  if (error instanceof UpstreamWait) return error.pause;
  if (error instanceof QuotaWait) return waitForQuota(attempt, source, error);
  if (error instanceof Throttled) return backOff(attempt, source, error);

  const message = describeError(error);
  const signal = signalIn(error);
  if (signal instanceof RateLimited) {
    const throttled = new Throttled(signal, attempt);
    await holdBack(attempt, throttled);
    if (!source.isFailing) await source.replay.forgetLatest();
    return backOff(attempt, source, throttled);
  }
  if (signal instanceof NotReady) return waitForSource(attempt, message);
  return signal ? message : retry(attempt, source, message);
}

/** The step's counters, with those that measure being stuck reset if this attempt got further than any before. */
function progress(
  { claim: { counters } }: Attempt,
  { replay: { depth } }: Source,
): StepCounters & { advanced: boolean } {
  const advanced = depth > (counters.depth ?? 0);
  return { ...counters, ...(advanced && { depth, refusals: 0, fruitless: 0 }), advanced };
}

async function waitForQuota(
  attempt: Attempt,
  source: Source,
  { quota, refusal, amount }: QuotaWait,
): Promise<Verdict> {
  const { advanced, ...counters } = progress(attempt, source);
  let { waitMs } = refusal;

  if (refusal.cause === 'full') {
    const { live } = attempt.claim;
    const most = allowance(quota, live);
    const spent = attempt.spent.get(quota.name) ?? 0;
    if (!advanced) {
      counters.fruitless = (counters.fruitless ?? 0) + spent;
      // Others may have cut this attempt short, so a step that could fit a window gets a few.
      if (spent + amount > most || counters.fruitless >= 3 * most) {
        return (
          `It spent a whole window's allowance of ${quota.name} (${most} per ${formatDuration(quota.per)}) without ` +
          'keeping a new page, so it can never finish. Only answers that fetch() can replay are kept: ' +
          'send the same requests each time, and mark a POST that only reads with replay: true.'
        );
      }
    }
    // What wasn't kept must be paid for again, so waking for less than that would be wasted.
    const unkept = advanced ? Math.max(spent - source.replay.fresh, 0) : 2 * spent;
    if (unkept > 0)
      waitMs = Math.max(
        waitMs,
        await timeUntilRoom(attempt.db, quota, live, Math.min(unkept + amount, most)),
      );
  }
  const ms = Math.max(waitMs - HEAD_START, HEAD_START);
  return { wait: 'quota', why: `waiting for ${quota.name}`, ms, counters, keepAnswers: true };
}

function backOff(attempt: Attempt, source: Source, { message, ms }: Throttled): Verdict {
  const counters: StepCounters = progress(attempt, source);
  counters.refusals = (counters.refusals ?? 0) + 1;
  if (counters.refusals >= LIMITS.refusals)
    return `Still rate limited after ${counters.refusals} tries: ${message}`;
  const name = attempt.step.quotas[0]?.name ?? 'the source';
  return { wait: 'quota', why: `waiting for ${name} (${message})`, ms, counters, keepAnswers: true };
}

function waitForSource({ claim, step }: Attempt, message: string): Verdict {
  if (claim.cause !== 'schedule') return `Not ready: ${message}`;
  const { failures, notReadySince = claim.now } = claim.counters;
  const left = notReadySince + step.waitUpTo - claim.now;
  if (left <= 0) return `Still not ready after ${formatDuration(step.waitUpTo)}: ${message}`;
  // The gaps double, so that a source which is nearly ready is caught soon and a slow one costs few requests.
  const longest = Math.min(step.waitUpTo / 10, 60 * MINUTE);
  const ms = Math.ceil(Math.min(Math.max(Math.min(claim.now - notReadySince, longest), 2 * SECOND), left));
  // Kept answers would say "not ready" for ever.
  return {
    wait: 'source',
    why: `waiting for the source: ${message}`,
    ms,
    counters: { failures, notReadySince },
    keepAnswers: false,
  };
}

function retry(attempt: Attempt, source: Source, message: string): Verdict {
  const { retries, retryDelay } = attempt.step;
  const { notReadySince, failures = 0 } = attempt.claim.counters;
  if (failures >= retries)
    return retries > 0 ? `${message} (after ${plural(retries + 1, 'attempt')})` : message;
  const keepAnswers = source.isFailing;
  return {
    wait: 'retry',
    why: `waiting for retry ${failures + 1} of ${retries}, after: ${message}`,
    ms: retryDelay,
    counters: { ...(keepAnswers && progress(attempt, source)), notReadySince, failures: failures + 1 },
    keepAnswers,
  };
}
