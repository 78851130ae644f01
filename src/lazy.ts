// The servers' clients load on first use, so that a config which only defines pipelines loads fast.
import type { ConnectOptions, RunningWorker, Tidemark, WorkerOptions } from './core/api/tidemark.js';

/** Connects to the project's PostgreSQL, and to Temporal when a method needs it. Close it when you are done. */
export async function connect(options: ConnectOptions = {}): Promise<Tidemark> {
  return (await import('./client/connect.js')).openClient(options);
}

/** Starts a worker in this process. It resolves once the worker is taking work. */
export async function startWorker(options: WorkerOptions = {}): Promise<RunningWorker> {
  return (await import('./worker/worker.js')).runWorker(options);
}
