import { setMaxListeners } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Period } from '../../src/core/time/calendar.js';
import { logTo, type Log } from '../../src/core/define/context.js';
import { formatDuration, SECOND } from '../../src/core/time/duration.js';
import { UnreachableError } from '../../src/core/errors.js';
import type { Pipeline, Step } from '../../src/core/define/pipeline.js';
import type { RunInput } from '../../src/protocol.js';
import type { Database } from '../../src/store/database.js';
import {
  LEASE,
  renewLease,
  Superseded,
  type AttemptId,
  type Report,
  type WorkingClaim,
} from '../../src/store/runs.js';
import type { Dependencies } from '../dependencies.js';

const BEAT = 2 * SECOND;
const ENDED = new Error('The step has ended');

/** One try at one step. It keeps the run's slot, the step's clock and the tally of what it cost. */
export class Attempt {
  readonly id: AttemptId;
  readonly db: Database;
  readonly step: Step;
  readonly log: Log;
  requests = 0;
  /** What this attempt has taken from each quota. */
  readonly spent = new Map<string, number>();

  readonly #stopping = new AbortController();
  readonly #aborting = new AbortController();
  readonly #startedAt = performance.now();
  readonly #heart: NodeJS.Timeout;
  #renewedAt = this.#startedAt;
  #deadline: NodeJS.Timeout;
  #waited = 0;
  #directory: Promise<string> | undefined;

  constructor(
    readonly dependencies: Dependencies,
    readonly pipeline: Pipeline,
    private readonly input: RunInput,
    readonly claim: WorkingClaim,
  ) {
    this.id = { run: input.run, attempt: claim.attempt };
    this.db = dependencies.db;
    this.step = pipeline.steps[claim.results.length]!;
    const about = {
      pipeline: pipeline.name,
      partition: input.key,
      step: this.step.name,
      run: input.run,
      backfill: claim.backfill,
    };
    this.log = logTo((level, message, fields) =>
      dependencies.logger[level]({ ...fields, ...about }, message),
    );

    // A step may have any number of requests and queries listening.
    setMaxListeners(0, this.stopped, this.signal);
    const activity = Context.current();
    const cancellation = activity.cancellationSignal;
    if (cancellation.aborted) this.#abort(cancellation.reason);
    cancellation.addEventListener('abort', () => this.#abort(cancellation.reason));
    this.#heart = setInterval(() => this.#beat(activity), BEAT);
    this.#deadline = this.#startClock();
  }

  get period(): Period {
    return this.pipeline.calendar.parse(this.input.key);
  }

  /** Aborted when nothing more may be sent. */
  get stopped(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Aborted when what is in flight should be dropped too. */
  get signal(): AbortSignal {
    return this.#aborting.signal;
  }

  /** Ends the step's work but lets requests in flight land, since they are paid for. The first reason stands. */
  stop(reason: unknown): unknown {
    this.#stopping.abort(reason ?? new Error('The step threw nothing'));
    return this.stopped.reason;
  }

  /** Waits for a user's code only until the attempt stops. Code that swallows the stop doesn't get to return. */
  async race<T>(work: () => T | Promise<T>): Promise<T> {
    this.stopped.throwIfAborted();
    const stop = new Promise<void>((resolve) => this.stopped.addEventListener('abort', () => resolve()));
    const result = await Promise.race([work(), stop]);
    this.stopped.throwIfAborted();
    return result as T;
  }

  /** Sleeps with the step's timeout on hold. */
  async idle(ms: number): Promise<void> {
    clearTimeout(this.#deadline);
    this.#waited += ms;
    await sleep(ms, undefined, { signal: this.stopped }).catch(() => this.stopped.throwIfAborted());
    this.#deadline = this.#startClock();
  }

  readonly directory = (): Promise<string> => (this.#directory ??= mkdtemp(join(tmpdir(), 'tidemark-run-')));

  report(): Report {
    const spent = { ...this.claim.spent };
    for (const [quota, amount] of this.spent) spent[quota] = (spent[quota] ?? 0) + amount;
    return { ...this.id, requests: this.requests, spent, workedMs: this.#workedMs() };
  }

  async close(): Promise<void> {
    clearInterval(this.#heart);
    clearTimeout(this.#deadline);
    this.#abort(ENDED);
    if (this.#directory) await rm(await this.#directory, { recursive: true, force: true });
  }

  #abort(reason: unknown): void {
    this.#aborting.abort(this.stop(reason));
  }

  #workedMs(): number {
    return Math.max(0, performance.now() - this.#startedAt - this.#waited);
  }

  #startClock(): NodeJS.Timeout {
    const { timeout } = this.step;
    return setTimeout(
      () => this.#abort(new Error(`Timed out after ${formatDuration(timeout)}`)),
      timeout - this.#workedMs(),
    );
  }

  #beat(activity: Context): void {
    const sentAt = performance.now();
    // Stop before the lease runs out, since another run may then take the slot.
    // The heartbeats stop too, so that Temporal retries an attempt that is stuck on a dead connection.
    if (sentAt - this.#renewedAt > LEASE - 2 * BEAT)
      return this.#abort(new UnreachableError('Could not renew the lease on a slot'));
    activity.heartbeat();
    renewLease(this.db, this.id).then(
      () => (this.#renewedAt = sentAt),
      (error: unknown) => error instanceof Superseded && this.#abort(error),
    );
  }
}
