import { formatDuration, SECOND } from '../time/duration.js';
import { quotasOf, type Pipeline } from '../define/pipeline.js';
import { allowance, freesAt, uniqueQuotas, type Quota } from '../define/quota.js';
import type { Forecast, QuotaForecast } from '../api/reports.js';
import { iso } from '../text.js';

/** What one run takes: requests in all, requests from each quota, and time in a slot. */
export interface RunCost {
  requests: number;
  spent: Record<string, number>;
  ms: number;
}

/** What is known of a stage's cost before any history. */
export interface StageCost {
  pipeline: string;
  concurrency: number;
  /** The pipeline's own concurrency, which its backfills share. */
  slots: number;
  quotas: Quota[];
  declared: RunCost & { from: 'estimate' | 'assumed' };
}

export interface QuotaUse {
  /** Oldest first. */
  grants: { at: number; amount: number; live: boolean }[];
  heldUntil: number;
}

export interface Workload {
  stage: StageCost;
  /** Partitions left. One that is partly fetched counts as a fraction. */
  count: number;
  cost: RunCost & { from: Forecast['requestsFrom'] };
}

/** The time from one run's end to the start of the next in its place. */
const HANDOVER = 100;
const LISTED_WINDOWS = 100;

export function stageCost(pipeline: Pipeline, concurrency: number): StageCost {
  const { requests, duration = SECOND / 4 } = pipeline.estimate;
  const uses = quotasOf(pipeline);
  const quotas = uniqueQuotas(uses);
  const spent = quotas.map(
    ({ name }) => [name, requests ?? uses.filter((use) => use.name === name).length] as const,
  );
  return {
    pipeline: pipeline.name,
    concurrency,
    slots: pipeline.concurrency,
    quotas,
    declared: {
      from: requests === undefined ? 'assumed' : 'estimate',
      requests: requests ?? pipeline.steps.filter((step) => step.quotas.length > 0).length,
      spent: Object.fromEntries(spent),
      ms: duration,
    },
  };
}

/** The mean of recent runs, or else what the stage declares. */
export function expectedCost({ declared, quotas }: StageCost, recent: RunCost[]): Workload['cost'] {
  if (recent.length === 0) return declared;
  const mean = (of: (cost: RunCost) => number): number => sum(recent.map(of)) / recent.length;
  const requests = mean((cost) => cost.requests);
  // A quota that is newer than those runs has no figures of its own.
  const spent = quotas.map(({ name }) => [name, mean((cost) => cost.spent[name] ?? 0) || requests] as const);
  return { from: 'history', requests, spent: Object.fromEntries(spent), ms: mean((cost) => cost.ms) };
}

/** A quota's window as time passes, for playing requests through it on paper. */
export class Window {
  readonly #counting: { until: number; amount: number; live: boolean }[] = [];
  #oldest = 0;
  used = 0;
  usedByLive = 0;

  constructor(
    readonly quota: Quota,
    grants: QuotaUse['grants'] = [],
  ) {
    for (const { at, amount, live } of grants) this.grant(at, amount, live);
  }

  get nextFreeAt(): number | undefined {
    return this.#counting[this.#oldest]?.until;
  }

  grant(at: number, amount: number, live: boolean): void {
    this.#counting.push({ until: freesAt(this.quota, at), amount, live });
    this.#count(amount, live);
  }

  /** Time may only go forward from one call to the next. */
  roomAt(instant: number, live: boolean): number {
    while ((this.nextFreeAt ?? Infinity) <= instant) {
      const leaving = this.#counting[this.#oldest++]!;
      this.#count(-leaving.amount, leaving.live);
    }
    const forBackfills = live ? Infinity : allowance(this.quota, false) - (this.used - this.usedByLive);
    return Math.max(0, Math.min(this.quota.limit - this.used, forBackfills));
  }

  #count(amount: number, live: boolean): void {
    this.used += amount;
    if (live) this.usedByLive += amount;
  }
}

export interface Outlook {
  /** In order. Each starts when the one before has ended. */
  work: Workload[];
  /** Other backfills' work. It takes turns with this, so it delays it by no more than its own size. */
  rivals: Workload[];
  use: ReadonlyMap<string, QuotaUse>;
  now: number;
  startsAt: number;
  live: boolean;
}

export function forecast({ work, rivals, use, now, startsAt, live }: Outlook): Omit<Forecast, 'queue'> {
  const tracks = new Map(
    uniqueQuotas(work.flatMap(({ stage }) => stage.quotas)).map((quota) => [
      quota.name,
      new Track(quota, use.get(quota.name) ?? { grants: [], heldUntil: 0 }, now, live),
    ]),
  );
  let time = Math.max(now, startsAt);

  for (const { stage, count, cost } of work.filter(({ count }) => count > 0)) {
    const alongside = (amount: (rival: Workload) => number): number =>
      live ? 0 : sum(rivals.map((rival) => Math.min(rival.count, count) * amount(rival)));
    const perRun = cost.ms + HANDOVER;
    const sharingSlots = count + alongside((rival) => Number(rival.stage.pipeline === stage.pipeline));
    const inSlots = Math.max(Math.ceil(count / stage.concurrency), sharingSlots / stage.slots) * perRun;
    const ends = stage.quotas.map(({ name }) => {
      const own = Math.round(count * (cost.spent[name] ?? 0));
      const others = Math.round(alongside((rival) => rival.cost.spent[name] ?? 0));
      return tracks.get(name)!.play(time, own, others, inSlots);
    });
    time = Math.max(time + inSlots, ...ends);
  }

  const sources = work.map(({ cost }) => cost.from);
  return {
    requests: Math.round(sum(work.map(({ count, cost }) => count * cost.requests))),
    requestsFrom: (['assumed', 'estimate'] as const).find((from) => sources.includes(from)) ?? 'history',
    quotas: [...tracks.values()].map(({ report }) => report),
    finishesAt: iso(Math.min(time, Date.UTC(9999, 0))),
  };
}

/** Follows one quota through a plan. */
class Track {
  readonly report: QuotaForecast;
  readonly #window: Window;
  #windowEnd = -Infinity;

  constructor(
    private readonly quota: Quota,
    private readonly use: QuotaUse,
    now: number,
    private readonly live: boolean,
  ) {
    this.#window = new Window(quota, use.grants);
    const { name, limit, reserve } = quota;
    const left = this.#window.roomAt(now, live);
    this.report = {
      name,
      limit,
      per: formatDuration(quota.per),
      reserve,
      left,
      requests: 0,
      windows: [],
      windowCount: 0,
    };
  }

  /** Sends requests at the pace that would take `unhindered`, waiting when the window is full. Returns the end. */
  play(start: number, own: number, others: number, unhindered: number): number {
    const total = own + others;
    // Large jobs go in groups, so that the play stays short.
    const group = Math.ceil(total / 20_000);
    let time = own > 0 ? Math.max(start, this.use.heldUntil) : start;
    for (let sent = 0; own > 0 && sent < total;) {
      const amount = Math.min(this.#window.roomAt(time, this.live), group, total - sent);
      if (amount === 0) {
        time = this.#window.nextFreeAt!;
        continue;
      }
      this.#window.grant(time, amount, this.live);
      this.#tally(time, Math.round(((sent + amount) * own) / total) - Math.round((sent * own) / total));
      sent += amount;
      time += (amount * unhindered) / total;
    }
    return time;
  }

  #tally(time: number, requests: number): void {
    const { report } = this;
    if (time >= this.#windowEnd) {
      this.#windowEnd = freesAt(this.quota, time);
      if (++report.windowCount <= LISTED_WINDOWS) report.windows.push({ start: iso(time), requests: 0 });
    }
    report.requests += requests;
    if (report.windowCount <= LISTED_WINDOWS) report.windows.at(-1)!.requests += requests;
  }
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
