import { setTimeout as sleep } from 'node:timers/promises';
import type { Pipeline } from '../../src/core/define/pipeline.js';
import { describeError } from '../../src/core/errors.js';
import type { Timing } from '../../src/core/timing.js';

/** Stops a step whose pipeline's targets this worker could not get ready. */
export class TargetWait extends Error {
  override name = 'TargetWait';
}

/** Gets each pipeline's targets ready once, and tries again for those that failed when a run needs them. */
export class Targets {
  readonly #preparations = new Map<string, Promise<void>>();
  readonly #ready = new Set<string>();

  constructor(
    private readonly prepare: (pipeline: Pipeline) => Promise<void>,
    private readonly timing: Timing,
  ) {}

  ready(pipeline: Pipeline): Promise<void> {
    const { name } = pipeline;
    let preparation = this.#preparations.get(name);
    if (preparation) return preparation;
    preparation = this.prepare(pipeline);
    this.#preparations.set(name, preparation);
    preparation.then(
      () => this.#ready.add(name),
      // The failure stands for a while, so that many waiting runs cost one try.
      () => setTimeout(() => this.#preparations.delete(name), this.timing.slowUpkeep).unref(),
    );
    return preparation;
  }

  async require(pipeline: Pipeline): Promise<void> {
    if (this.#ready.has(pipeline.name)) return;
    const isReady = this.ready(pipeline).then(
      () => true,
      (error: unknown) => Promise.reject(new TargetWait(`waiting for ${describeError(error)}`)),
    );
    if (await Promise.race([isReady, sleep(this.timing.quickUpkeep, false)])) return;
    const names = pipeline.outputs.map(({ target }) => target.name);
    throw new TargetWait(`waiting for ${names.join(', ')} to answer`);
  }
}
