// Serves the status page, and loads the config anew after each deploy. Loaded modules cannot be forgotten, so
// each config gets a thread of its own.
import { on } from 'node:events';
import { Worker } from 'node:worker_threads';
import { InputError } from '../../core/errors.js';
import type { ThreadOptions } from './thread.js';

interface Thread {
  worker: Worker;
  /** Its next message. It rejects if the thread fails. */
  next(): Promise<string>;
}

export interface Listeners {
  onServing(url: string): Promise<void>;
  /** The config could not be loaded again, so the last one stays in use. */
  onFailedReload(error: unknown): void;
}

/** It serves until the process ends, or rejects. */
export async function servePage(
  options: ThreadOptions,
  port: number | undefined,
  listeners: Listeners,
): Promise<never> {
  let thread = await load(options);
  const url = await listen(thread, port);
  await listeners.onServing(url);
  for (;;) {
    const deployedAt = await thread.next();
    const successor = await load({ ...options, deployedAt }).catch((error) =>
      listeners.onFailedReload(error),
    );
    if (!successor) continue;
    await thread.worker.terminate();
    thread = successor;
    await listen(thread, port || Number(new URL(url).port));
  }
}

async function load(options: ThreadOptions): Promise<Thread> {
  const worker = new Worker(new URL('thread.js', import.meta.url), { workerData: options, stdout: true });
  // What the user's code prints goes to stderr, which leaves stdout to the command itself.
  worker.stdout.on('data', (text: Buffer) => process.stderr.write(text));
  const messages = on(worker, 'message') as AsyncIterator<string[], string[]>;
  const next = (): Promise<string> => messages.next().then(({ value }) => value[0]!, rethrow);
  await next();
  return { worker, next };
}

function listen(thread: Thread, port: number | undefined): Promise<string> {
  thread.worker.postMessage(port);
  return thread.next();
}

/** An error loses its class between threads. */
function rethrow(error: Error & { field?: string }): never {
  throw error.name === 'InputError' ? new InputError(error.message, error.field) : error;
}
