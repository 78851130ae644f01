import { SECOND } from '../../src/core/time/duration.js';
import { PermanentError } from '../../src/core/errors.js';
import { allowance, type Quota } from '../../src/core/define/quota.js';
import { quote } from '../../src/core/text.js';
import { requestGrant, type Grant, type Refusal } from '../../src/store/quotas.js';
import type { Attempt } from './attempt.js';

/** A shorter wait happens in place, since Temporal's timers are no finer than this. */
const SHORT_WAIT = 1.5 * SECOND;

/** Ends an attempt so that its workflow can wait on a timer. */
export class QuotaWait extends Error {
  override name = 'QuotaWait';

  constructor(
    readonly quota: Quota,
    readonly refusal: Refusal,
    readonly amount: number,
  ) {
    super(`Waiting for ${quota.name}`);
  }
}

/** Charges requests before they are sent: a crash may waste one, but can never exceed a limit. */
export class Meter {
  #queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly attempt: Attempt) {}

  /** Charges go one at a time, so that a thousand parallel requests don't all ask the database at once. */
  charge(quotas: readonly Quota[], amount: number): Promise<(Grant & { askedAt: number }) | undefined> {
    const charged = this.#queue.then(() => this.#charge(quotas, amount));
    // Any failure ends the attempt, so that a step can't catch it and carry on without its requests.
    this.#queue = charged.catch((error: unknown) => this.attempt.stop(error));
    return charged;
  }

  async #charge(
    quotas: readonly Quota[],
    amount: number,
  ): Promise<(Grant & { askedAt: number }) | undefined> {
    const { attempt } = this;
    attempt.stopped.throwIfAborted();
    refuseImpossible(quotas, amount, attempt.claim.live);
    if (quotas.length === 0 || amount === 0) return undefined;

    for (let yielded = 0; ;) {
      const askedAt = performance.now();
      const answer = await requestGrant(attempt.db, attempt.id, quotas, amount);
      if ('numbers' in answer) {
        for (const { name } of quotas) attempt.spent.set(name, (attempt.spent.get(name) ?? 0) + amount);
        return { ...answer, askedAt };
      }
      // The live run that this one gives way to may need its slot too.
      if (answer.cause === 'live') yielded += answer.waitMs;
      if (Math.max(answer.waitMs, yielded) > SHORT_WAIT) {
        throw new QuotaWait(
          quotas.find(({ name }) => name === answer.quota)!,
          answer,
          amount,
        );
      }
      await attempt.idle(answer.waitMs);
    }
  }
}

function refuseImpossible(quotas: readonly Quota[], amount: number, live: boolean): void {
  if (!Number.isSafeInteger(amount) || amount < 0) {
    throw new PermanentError(`spend() expected a whole number of requests, got ${quote(amount)}`);
  }
  const small = quotas.find((quota) => amount > allowance(quota, live));
  if (small) {
    throw new PermanentError(
      `spend(${amount}) can never fit: ${small.name} allows this run ${allowance(small, live)} a window`,
    );
  }
}
