// Node.js ends the process for an error that is thrown outside every promise, such as a stream's that has no listener.
import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';

/** Whoever answers for the code that is running, and for all that this code sets going. */
export interface Owner {
  threwOutside(error: unknown): void;
  leftRejected(error: unknown): void;
}

export const owners = new AsyncLocalStorage<Owner>();

let workers = 0;

function onException(error: unknown): void {
  const owner = owners.getStore();
  if (owner) return owner.threwOutside(error);
  if (process.listenerCount('uncaughtException') > 1) return;
  // It is no step's, so it has the effect that it would have without this listener.
  process.stderr.write(`${inspect(error)}\n`);
  process.exit(1);
}

function onRejection(error: unknown): void {
  const owner = owners.getStore();
  if (owner) return owner.leftRejected(error);
  if (process.listenerCount('unhandledRejection') === 1) throw error;
}

/** Gives steps' stray errors to their owners, until the function that it returns is called. */
export function catchStrays(): () => void {
  if (workers++ === 0) process.on('uncaughtException', onException).on('unhandledRejection', onRejection);
  return () => {
    if (--workers === 0) process.off('uncaughtException', onException).off('unhandledRejection', onRejection);
  };
}
