import { formatDuration, HOUR, SECOND } from '../../src/core/time/duration.js';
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
import { timeUntil } from '../../src/core/refusal.js';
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
const SHORTEST_POLL = 0.2 * SECOND;

/** Decides what an error means for the run, and records that. */
export async function handleSetback(attempt: Attempt, source: Source, error: unknown): Promise<StepOutcome> {
  const { db, step, log } = attempt;
  const verdict = await judge(attempt, source, error);

  if (typeof verdict === 'string') {
    const message = attempt.printable(`${step.name}: ${verdict}`);
    await failRun(db, attempt.report(), message);
    log.error('failed', { error: message, stack: signalIn(error) ? undefined : (error as Error).stack });
    return { kind: 'end', state: 'failed', error: message };
  }
  const why = attempt.printable(verdict.why);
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
  if (signal instanceof RateLimited) return heed(attempt, source, signal);
  if (signal instanceof NotReady) return waitForSource(attempt, source, signal, message);
  return signal ? message : retry(attempt, source, message);
}

/** The step's counters, with those that measure being stuck reset if this attempt got further than any before. */
function progress({ claim }: Attempt, { replay }: Source): { counters: StepCounters; advanced: boolean } {
  const counters = { ...claim.counters };
  let advanced = replay.depth > (counters.depth ?? 0);
  // New credentials make a step start over. That may happen once, or it would never end.
  if (!advanced && replay.fresh > 0 && replay.fresh === replay.depth && !counters.hasStartedOver) {
    counters.hasStartedOver = true;
    advanced = true;
  }
  if (advanced) {
    counters.depth = replay.depth;
    counters.refusals = 0;
    counters.fruitless = 0;
  }
  return { counters, advanced };
}

async function waitForQuota(
  attempt: Attempt,
  source: Source,
  { quota, refusal, amount }: QuotaWait,
): Promise<Verdict> {
  const { advanced, counters } = progress(attempt, source);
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
          'send the same requests each time, mark a POST that only reads with replay: true, ' +
          'and name the account of a request whose token changes.'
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

/** A `RateLimited` that was thrown concerns the source that was asked last. */
async function heed(attempt: Attempt, source: Source, signal: RateLimited): Promise<Verdict> {
  const { replay } = source;
  const throttled = new Throttled(signal, replay.trail.latest?.quotas ?? attempt.step.quotas, attempt);
  await holdBack(attempt, throttled);
  const refusals = replay.trail.possibleRefusals();
  await replay.forget(refusals);
  // When dropping the likely answers doesn't help, the refusal may be among the others.
  const isReplayed = refusals.length > 0 && attempt.claim.counters.refusals === LIMITS.refusals / 2 - 1;
  return backOff(attempt, source, throttled, !isReplayed);
}

function backOff(
  attempt: Attempt,
  source: Source,
  { message, quotas, ms }: Throttled,
  keepAnswers = true,
): Verdict {
  const { counters } = progress(attempt, source);
  counters.refusals = (counters.refusals ?? 0) + 1;
  if (counters.refusals >= LIMITS.refusals)
    return `Still rate limited after ${counters.refusals} tries: ${message}`;
  const name = quotas[0]?.name ?? 'the source';
  return { wait: 'quota', why: `waiting for ${name} (${message})`, ms, counters, keepAnswers };
}

async function waitForSource(
  { claim, step }: Attempt,
  { replay }: Source,
  { retryAfter }: NotReady,
  message: string,
): Promise<Verdict> {
  const isPolling = retryAfter !== undefined;
  if (!isPolling && claim.cause !== 'schedule') return `Not ready: ${message}`;
  const waitUpTo = step.waitUpTo || HOUR;
  const { failures, notReadySince = claim.now } = claim.counters;
  const waited = claim.now - notReadySince;
  if (waited >= waitUpTo) return `Still not ready after ${formatDuration(waitUpTo)}: ${message}`;

  // Unless it is given, the gap doubles: a source which is nearly ready is caught soon, and a slow one costs little.
  const doubled = Math.max(Math.min(waited, waitUpTo / 10, HOUR), 2 * SECOND);
  const gap = Math.max(timeUntil(retryAfter ?? '') ?? doubled, SHORTEST_POLL);
  if (isPolling) await replay.forget(replay.trail.possiblePolls());
  return {
    wait: 'source',
    why: `waiting for the source: ${message}`,
    ms: Math.ceil(Math.min(gap, waitUpTo - waited)),
    counters: { failures, notReadySince },
    keepAnswers: isPolling,
  };
}

function retry(attempt: Attempt, source: Source, message: string): Verdict {
  const { retries, retryDelay } = attempt.step;
  const { notReadySince, failures = 0 } = attempt.claim.counters;
  if (failures >= retries)
    return retries > 0 ? `${message} (after ${plural(retries + 1, 'attempt')})` : message;
  const keepAnswers = source.isFailing;
  const counters = keepAnswers ? progress(attempt, source).counters : { notReadySince };
  return {
    wait: 'retry',
    why: `waiting for retry ${failures + 1} of ${retries}, after: ${message}`,
    ms: retryDelay,
    counters: { ...counters, failures: failures + 1 },
    keepAnswers,
  };
}
