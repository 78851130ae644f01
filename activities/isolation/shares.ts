/**
 * Lends places, such as a pool's connections, in the order of asking.
 * The last quarter goes only to those who hold none, so that an owner who is stuck can't keep everybody else out.
 */
export class Shares {
  readonly #held = new Map<string, number>();
  readonly #queue = new Set<{ owner: string; admit: () => void }>();
  #taken = 0;

  constructor(private readonly places: number) {}

  async hold<T>(owner: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    await this.#take(owner, signal);
    try {
      return await work();
    } finally {
      this.#count(owner, -1);
      this.#admit();
    }
  }

  #take(owner: string, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#queue.delete(waiter);
        reject(signal!.reason as Error);
      };
      const admit = (): void => {
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      const waiter = { owner, admit };
      signal?.addEventListener('abort', leave);
      this.#queue.add(waiter);
      this.#admit();
    });
  }

  #admit(): void {
    for (const waiter of this.#queue) {
      const reserved = this.#held.get(waiter.owner) ? Math.floor(this.places / 4) : 0;
      if (this.#taken >= this.places - reserved) continue;
      this.#queue.delete(waiter);
      this.#count(waiter.owner, 1);
      waiter.admit();
    }
  }

  #count(owner: string, change: number): void {
    this.#taken += change;
    this.#held.set(owner, (this.#held.get(owner) ?? 0) + change);
  }
}
