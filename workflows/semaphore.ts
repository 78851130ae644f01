import { condition } from '@temporalio/workflow';

/** Bounds how many tasks run at once. A place is free again as soon as its task ends. */
export class Semaphore {
  #taken = 0;
  #failure: { error: unknown } | undefined;

  /** Resolves once fewer than `places` tasks are running. Rejects if one of them has thrown. */
  async vacancy(places: number): Promise<void> {
    await condition(() => this.#taken < places || this.#failure !== undefined);
    if (this.#failure) throw this.#failure.error;
  }

  start(task: () => Promise<void>): void {
    this.#taken++;
    task()
      .catch((error: unknown) => (this.#failure ??= { error }))
      .finally(() => this.#taken--);
  }

  drain(): Promise<void> {
    return this.vacancy(1);
  }
}
