import type { Log } from '../../src/core/define/context.js';
import { describeError } from '../../src/core/errors.js';
import { LIMITS } from '../../src/core/limits.js';
import { logEntry } from '../../src/core/log-entry.js';
import { appendLogs } from '../../src/store/logs.js';
import type { Dependencies } from '../dependencies.js';

/** How long a line may wait for others to be stored with. */
const GATHERING = 300;

/** Stores what an attempt logs, a few lines at a time. An attempt that logs nothing costs nothing. */
export class Journal {
  #pending: string[] = [];
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;
  #stored: Promise<void> = Promise.resolve();

  constructor(
    private readonly dependencies: Dependencies,
    private readonly run: number,
    private readonly step: string,
  ) {}

  add(level: keyof Log, message: unknown, fields: unknown): void {
    this.#pending.push(JSON.stringify(logEntry(this.dependencies.redactor, level, message, fields)));
    if (this.#pending.length > LIMITS.logLinesPerRun) {
      this.#pending.shift();
      this.#dropped++;
    }
    this.#timer ??= setTimeout(() => void this.flush(), GATHERING).unref();
  }

  /** It never rejects: a run doesn't fail for its log. */
  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return (this.#stored = this.#stored.then(() => this.#store()));
  }

  async #store(): Promise<void> {
    const { db, logger } = this.dependencies;
    const [entries, dropped] = [this.#pending, this.#dropped];
    if (entries.length === 0) return;
    this.#pending = [];
    this.#dropped = 0;
    await appendLogs(db, this.run, this.step, entries, dropped).catch((error: unknown) => {
      this.#dropped += dropped + entries.length;
      logger.debug(`could not store a step's log: ${describeError(error)}`);
    });
  }
}
