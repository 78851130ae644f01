import { inspect } from 'node:util';

/** Thrown by a step when trying again cannot help. The run fails without a retry. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

export interface WaitOptions extends ErrorOptions {
  /** How long to wait: a duration such as `'30s'`, the instant to try again, or a `Retry-After` header's value. */
  retryAfter?: string | Date;
}

/** Thrown by a step when its source asks it to slow down. It has the effect of a 429. */
export class RateLimited extends Error {
  override name = 'RateLimited';
  readonly retryAfter: string | Date | undefined;

  constructor(message = 'The source is limiting requests', options: WaitOptions = {}) {
    super(message, options);
    this.retryAfter = options.retryAfter;
  }
}

/**
 * Thrown by a step when its source has not published the partition.
 * With `retryAfter` any run waits and asks again. Without it, only a scheduled run does.
 */
export class NotReady extends Error {
  override name = 'NotReady';
  readonly retryAfter: string | Date | undefined;

  constructor(message?: string, options: WaitOptions = {}) {
    super(message, options);
    this.retryAfter = options.retryAfter;
  }
}

/** A definition or a request was refused, and nothing was started. */
export class InputError extends Error {
  override name = 'InputError';

  /** `field` names the part of the request at fault, such as `from` or `params.region`. */
  constructor(
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }
}

/** PostgreSQL or Temporal cannot be reached. */
export class UnreachableError extends Error {
  override name = 'UnreachableError';
}

/** Runs `work`, and blames `field` for an `InputError` that it throws. */
export function blaming<T>(field: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof InputError ? new InputError(error.message, field) : error;
  }
}

/** The error and its causes, outermost first. */
export function causesOf(error: unknown): unknown[] {
  const chain = [error];
  while (error instanceof Error && error.cause !== undefined && !chain.includes(error.cause)) {
    chain.push((error = error.cause));
  }
  return chain;
}

/** One line for an error, with the causes that its message leaves out. */
export function describeError(error: unknown): string {
  return causesOf(error)
    .map((cause) =>
      cause instanceof AggregateError && !cause.message ? (cause.errors[0] as unknown) : cause,
    )
    .map((cause) => (cause instanceof Error ? cause.message || cause.name : textOf(cause)))
    .reduce((text, message) => (text.includes(message) ? text : `${text}: ${message}`));
}

function textOf(thrown: unknown): string {
  return inspect(thrown, { breakLength: Infinity }).replace(/^'(.*)'$/s, '$1');
}
