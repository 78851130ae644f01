/** Bounds how many children hold a place. A place is free again as soon as its child ends. */
export class Semaphore {
  readonly #children = new Set<string>();
  #parked = new Set<string>();
  /** How many children have left so far. */
  departures = 0;

  get children(): string[] {
    return [...this.#children];
  }

  hasVacancy(places: number): boolean {
    return this.#children.size - this.#parked.size < places;
  }

  acquire(child: string): void {
    this.#children.add(child);
  }

  release(child: string): void {
    this.#parked.delete(child);
    if (this.#children.delete(child)) this.departures++;
  }

  /** These children, and no others, now wait without a place. */
  park(children: string[]): void {
    this.#parked = new Set(children.filter((child) => this.#children.has(child)));
  }
}
