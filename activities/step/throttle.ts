import { DAY, MINUTE, parseDuration, SECOND } from '../../src/core/time/duration.js';
import type { RateLimited } from '../../src/core/errors.js';
import { holdQuotas } from '../../src/store/quotas.js';
import type { Attempt } from './attempt.js';

/** A 429 or a `RateLimited`, with how long to stay away. */
export class Throttled extends Error {
  override name = 'Throttled';
  readonly ms: number;

  constructor({ message, retryAfter }: RateLimited, { claim }: Attempt) {
    super(message);
    const asked = timeUntil(retryAfter ?? '');
    // Jitter keeps the runs that were refused together from coming back together.
    const backoff =
      Math.min(SECOND * 2 ** (claim.counters.refusals ?? 0), 5 * MINUTE) * (1 + Math.random() / 2);
    this.ms = Math.ceil(Math.min(Math.max(Number.isNaN(asked) ? backoff : asked, SECOND), 7 * DAY));
  }
}

/** Reads a duration, an instant, or a `Retry-After` header's seconds or date. NaN for anything else. */
function timeUntil(retryAfter: string | Date): number {
  const text = String(retryAfter);
  if (text.includes('GMT')) return Number(new Date(retryAfter)) - Date.now();
  try {
    return parseDuration(/\d$/.test(text) ? `${text}s` : text);
  } catch {
    return NaN;
  }
}

/** Holds back everyone who shares the step's quotas. */
export function holdBack({ db, step, pipeline }: Attempt, { ms }: Throttled): Promise<void> {
  const isWrite = step === pipeline.steps.at(-1) && step.quotas.length === 0;
  return holdQuotas(
    db,
    isWrite ? pipeline.outputs.flatMap(({ target }) => target.quotas ?? []) : step.quotas,
    ms,
  );
}
