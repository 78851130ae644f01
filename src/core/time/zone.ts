import { Info, type Zone as LuxonZone } from 'luxon';
import { DAY, MINUTE } from './duration.js';

/** Offsets are sampled once per block. No zone has changed its offset twice within one. */
const BLOCK = 4 * DAY;

interface Block {
  before: number;
  after: number;
  changesAt: number;
}

/**
 * Converts between instants and wall times: what a local clock reads, counted as if it were UTC.
 * luxon settles an ambiguous time by the current season, and is too slow for 100,000 partitions.
 */
export class Zone {
  static readonly #known = new Map<string, Zone>();
  readonly #rules: LuxonZone;
  readonly #blocks = new Map<number, Block>();

  private constructor(readonly name: string) {
    this.#rules = Info.normalizeZone(name);
  }

  static named(name: string): Zone {
    const zone = Zone.#known.get(name) ?? new Zone(name);
    Zone.#known.set(name, zone);
    return zone;
  }

  offsetAt(instant: number): number {
    const block = this.#blockOf(instant);
    return instant < block.changesAt ? block.before : block.after;
  }

  wallTimeAt(instant: number): number {
    return instant + this.offsetAt(instant);
  }

  /** When the clock reads `wall`: never if it skips that time, twice if it repeats it. */
  instantsOf(wall: number): number[] {
    const early = this.offsetAt(wall - DAY);
    const late = this.offsetAt(wall + DAY);
    if (early === late) return [wall - early];
    return [wall - early, wall - late].filter((instant) => this.wallTimeAt(instant) === wall);
  }

  /** The first instant at which the clock reads `wall` or later. */
  firstInstantOf(wall: number): number {
    return this.instantsOf(wall)[0] ?? this.changeBetween(wall - DAY, wall + DAY)!;
  }

  /** The instant in (from, to] at which the offset changes, for a span of a few days at most. */
  changeBetween(from: number, to: number): number | undefined {
    return [this.#blockOf(from).changesAt, this.#blockOf(to).changesAt].find((at) => from < at && at <= to);
  }

  #blockOf(instant: number): Block {
    const index = Math.floor(instant / BLOCK);
    let block = this.#blocks.get(index);
    if (!block) this.#blocks.set(index, (block = this.#sample(index)));
    return block;
  }

  #sample(index: number): Block {
    const offset = (instant: number): number => Math.round(this.#rules.offset(instant) * MINUTE);
    let [low, high] = [index * BLOCK, (index + 1) * BLOCK];
    const before = this.#blocks.get(index - 1)?.after ?? offset(low);
    const after = offset(high);
    if (before === after) return { before, after, changesAt: Infinity };
    while (high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      if (offset(middle) === before) low = middle;
      else high = middle;
    }
    return { before, after, changesAt: high };
  }
}

const canonicalNames = new Map([['UTC', 'UTC']]);

/** Node.js takes a zone's name in any letter case, and Temporal only as the zone database spells it. */
export function canonicalZone(name: string): string {
  if (!canonicalNames.has(name)) {
    canonicalNames.set(name, new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone);
  }
  return canonicalNames.get(name)!;
}

/** Whether two names, such as `Europe/Kiev` and `Europe/Kyiv`, are one zone's. */
export function isSameZone(one: string, other: string): boolean {
  return one === other || canonicalZone(one) === canonicalZone(other);
}
