import { Context } from '@temporalio/activity';
import type { RunInput, StepOutcome } from '../../src/protocol.js';

/** A local activity holds one of the worker's 40 workflow tasks, so ones that turn out slow must leave some free. */
const MOST_LOCAL = 16;

/** Keeps a worker to its number of steps at once. The SDK counts ordinary and local activities apart. */
export class Capacity {
  #steps = 0;
  #local = 0;

  constructor(private readonly slots: number) {}

  async admit({ step }: RunInput, work: () => Promise<StepOutcome>): Promise<StepOutcome> {
    const activity = Context.current();
    const local = Number(activity.info.isLocal);
    if (local && (this.#steps >= this.slots || this.#local >= MOST_LOCAL))
      return { kind: 'next', step, isSlow: true };
    while (this.#steps >= this.slots) {
      activity.heartbeat();
      await activity.sleep(100);
    }

    this.#steps++;
    this.#local += local;
    try {
      return await work();
    } finally {
      this.#steps--;
      this.#local -= local;
    }
  }
}
