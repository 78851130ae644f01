// What `connect()` answers with, and `--json` prints. Instants are ISO 8601. Later releases may add fields.
import type { Cause } from '../define/context.js';
import type { FileRead } from '../define/target.js';
import type { Shelved } from './rewrites.js';
import type { Unit } from '../time/units.js';

export type * from './logs.js';
export type * from './quotas.js';
export type * from './try.js';

export type PartitionState =
  'done' | 'running' | 'waiting' | 'failed' | 'missing' | 'stale' | 'partial' | 'lost';
export type BackfillState =
  'scheduled' | 'running' | 'waiting' | 'paused' | 'held' | 'done' | 'failed' | 'cancelled';
export type RunState = 'pending' | 'running' | 'waiting' | 'done' | 'failed' | 'cancelled';

export interface NextTick {
  at: string;
  /** The keys that it will load, unless they are done by then. */
  loads: string[];
}

export interface PipelineInfo {
  name: string;
  unit: Unit;
  zone: string;
  since: string;
  newestComplete: string | null;
  concurrency: number;
  version: number;
  deadline: string | null;
  defaultPartitions: string[] | null;
  after: string[];
  afterPrevious: boolean;
  batch: number | null;
  /** The dimension of `each`, and its members as they are deployed. */
  each: { dimension: string; members: string[] } | null;
  open: boolean;
  snapshot: boolean;
  availableFor: string | null;
  steps: string[];
  targets: string[];
  quotas: string[];
  /** The JSON Schema of its params. */
  params: Record<string, unknown> | null;
  deployed: boolean;
  /** For `schedule: 'upstream'`, that word stands for the cron. */
  schedule: {
    cron: string;
    zone: string;
    catchupWindow: string;
    paused: boolean;
    next: NextTick[];
    /** Temporal no longer has it. `deploy` creates it again. */
    lost?: true;
  } | null;
}

export interface PartitionStatus {
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  state: PartitionState;
  /** Committed rows, over all its tables. Null if there are none to count. */
  rows: number | null;
  /** Why it is stale, partial, lost or waiting. */
  why?: string;
  /** It is stale or partial, and the source no longer has it. */
  beyondReloading?: true;
  /** It has rows, and a run that would replace them waits for this. */
  reloadWaits?: string;
  /** Set when its latest run failed, even if older rows keep it `done`. */
  error?: string;
}

export interface PipelineStatus {
  pipeline: string;
  unit: Unit;
  zone: string;
  counts: Record<PartitionState, number>;
  /** Oldest first. */
  partitions: PartitionStatus[];
  /** The newest partition in the range that has been loaded. */
  newestLoaded: { key: string; end: string } | null;
  /** The newest partition whose deadline has passed; with no deadline, the newest complete one. */
  due: { key: string; at: string; loaded: boolean } | null;
  /** With `open`: the oldest key that is not complete. */
  openFrom: string | null;
  /** Set while some of its runs wait for a worker with the deployed definition: what they say. */
  noWorker: string | null;
  /** The latest ones, while their partitions are still missing. */
  missedTicks: MissedTick[];
}

export interface MissedTick {
  at: string;
  from: string;
  to: string;
  /** The command that fills the gap. */
  fix: string;
}

export interface PlannedPartition {
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  start: string;
  end: string;
  /** The token of the load that this one overwrites, if there is one. */
  replaces: number | null;
}

/** One run of a plan: the keys of its oldest and newest partition. */
export interface PlannedSpan {
  first: string;
  last: string;
  member?: string;
}

export interface SkippedPartition {
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  why: string;
}

/** One pipeline's part of a plan. */
export interface PlanStage {
  pipeline: string;
  unit: Unit;
  zone: string;
  concurrency: number;
  params: Record<string, unknown>;
  /** In the order they will start. */
  run: PlannedPartition[];
  /** The runs that will load them, in the order they will start. */
  spans: PlannedSpan[];
  /** The most partitions to a run. */
  batch: number;
  /**
   * What spares a partition its load when its turn comes. `read`: another run has read it since this request.
   * `load`: another run has loaded it since this plan. `done`: it turns out to be done.
   */
  need: 'read' | 'load' | 'done';
  /** The pipeline's version. A worker with an older one won't do this work. */
  version: number;
  skipped: SkippedPartition[];
  /** How many of `run` are loaded already. */
  overwrites: number;
  /** Selected keys that were loaded with other params. */
  otherParams: string[];
}

/** With `perMember`, the figures are those of `member`, whose budget takes the longest. */
export interface QuotaForecast {
  name: string;
  limit: number;
  per: string;
  reserve: number;
  perMember: boolean;
  member?: string;
  /** What this work could use right now. */
  left: number;
  requests: number;
  /** This work's requests, window by window: the first 100 of `windowCount`. */
  windows: { start: string; requests: number }[];
  windowCount: number;
}

export interface Forecast {
  requests: number;
  /** From the ledger's recent runs, from the pipeline's `estimate`, or one request for each step with a quota. */
  requestsFrom: 'history' | 'estimate' | 'assumed';
  quotas: QuotaForecast[];
  /** Other backfills that compete for the same slots or quota. */
  queue: { id: string; pipeline: string; remaining: number }[];
  finishesAt: string;
}

/** What a backfill would do. Its own stage fields are those of the pipeline that was asked for. */
export interface Plan extends PlanStage, Forecast {
  cause: Cause;
  /** What `upstream` added. These run first, in order. */
  upstream: PlanStage[];
  /** What `downstream` added. These run last, in order. */
  downstream: PlanStage[];
  /** Partitions to run, over all stages. */
  total: number;
  /** A sentence each, such as that some partitions will expire before their turn. */
  warnings: string[];
  /** It would change no table until it is published. */
  hold: boolean;
  /** What the request asked for. */
  keep: string | null;
  /** Whether `undo` could take it back, and for how long. */
  undoable: boolean;
  keptFor: string | null;
  /** When it would start, if not at once. */
  at: string | null;
}

export interface BackfillSummary {
  id: string;
  pipeline: string;
  cause: Cause;
  state: BackfillState;
  total: number;
  done: number;
  failed: { pipeline: string; key: string; member?: string; error: string }[];
  running: number;
  cancelled: number;
  /** Of `done`: those that overwrote an earlier load, and those whose rows then differed. */
  reloaded: number;
  changed: number;
  requests: number;
  /** The oldest and newest key of its own pipeline. */
  first: string | null;
  last: string | null;
  /** Some partitions between those two are not part of it. */
  hasGaps: boolean;
  /** Why nothing is running, such as "waiting for billing_api", and until when if that is known. */
  waiting: { why: string; until: string | null } | null;
  /** Why it paused itself, if it did. */
  pausedItself: string | null;
  /** It was cancelled, and its running partitions have yet to end. */
  cancelling: boolean;
  /** It was started with `hold`. */
  hold: boolean;
  /** What was done with its rows afterwards. The state of one that was discarded is `cancelled`. */
  fate: 'published' | 'discarded' | 'undone' | null;
  shelved: Shelved | null;
  actor: string;
  reason: string | null;
  params: Record<string, unknown>;
  createdAt: string;
  startsAt: string;
  endedAt: string | null;
  workflowId: string;
  /** Its page in the Temporal UI, if that address is known. */
  url: string | null;
}

export interface BackfillList {
  backfills: BackfillSummary[];
  /** How many of the project's workers are alive. */
  workers: number;
}

export interface BackfillDetails extends BackfillSummary {
  /** A fresh estimate. Null once it has ended, and while it is paused. */
  finishesAt: string | null;
  /** How many of the project's workers are alive. */
  workers: number;
  /** The runs that have started and not ended. `key` is a span's first, and `last` is set if it has more. */
  active: {
    pipeline: string;
    key: string;
    last?: string;
    member?: string;
    state: RunState;
    step: string | null;
    why: string | null;
  }[];
  /** What its plan skipped: a count for each reason. */
  skipped: { why: string; count: number }[];
  events: EventRecord[];
}

/** One pipeline's part of a backfill: its partitions by state, with neighbours folded into ranges. */
export interface BackfillStage {
  pipeline: string;
  states: { state: RunState; count: number; ranges: { first: string; last: string }[]; members: string[] }[];
}

/** One partition of a run. The partitions of a span share its `id`, and its first has its `requests`. */
export interface RunRecord {
  id: string;
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  backfill: string;
  cause: Cause;
  actor: string;
  reason: string | null;
  state: RunState;
  /** `shared`: another run loaded the partition after this one was planned. */
  result: 'loaded' | 'changed' | 'unchanged' | 'shared' | null;
  rows: number | null;
  requests: number;
  version: number | null;
  params: Record<string, unknown>;
  /** Set if it wrote rows from files. For a span, they are those of all its partitions. */
  files?: FileRead[];
  /** Why it failed; for one that waits, why it does. */
  error: string | null;
  startedAt: string | null;
  endedAt: string | null;
  workflowId: string;
  url: string | null;
}

/** Something that a person or the engine did, other than a run. */
export interface EventRecord {
  at: string;
  actor: string;
  action: string;
  pipeline: string | null;
  backfill: string | null;
  reason: string | null;
  detail: string | null;
}

/** Newest first. */
export interface History {
  pipeline: string;
  runs: RunRecord[];
  events: EventRecord[];
}

export interface Problem {
  pipeline: string;
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  /** `stale`: a tick should have loaded it again, and didn't. `schedule_lost` has an empty key. */
  kind: 'overdue' | 'failed' | 'missing' | 'stale' | 'partial' | 'schedule_lost';
  message: string;
}

export interface CheckReport {
  ok: boolean;
  problems: Problem[];
  /** Commands that would mend them. */
  fixes: string[];
}

export interface Finding {
  key: string;
  /** Set for a pipeline with `each`. */
  member?: string;
  target: string;
  /** `changed`: the rows differ from the ledger's record. `unrecorded`: rows that the ledger doesn't know. */
  kind: 'duplicates' | 'gap' | 'changed' | 'unrecorded';
  message: string;
}

export interface VerifyReport {
  pipeline: string;
  ok: boolean;
  /** How many partitions were compared. */
  checked: number;
  findings: Finding[];
}

/** What `adopt` or `invalidate` did, or would do. */
export interface LedgerChange {
  pipeline: string;
  keys: string[];
  /** With `each`: the same, with each key's member. */
  partitions?: { key: string; member: string }[];
  skipped: SkippedPartition[];
}

export interface DeployReport {
  project: string;
  dryRun: boolean;
  /** A sentence each. Empty if everything was in line. */
  changes: string[];
  warnings: string[];
  schedules: { pipeline: string; paused: boolean; next: NextTick[] }[];
}

export interface PruneReport {
  before: string;
  backfills: number;
  runs: number;
  events: number;
  /** The held and kept rows that remain. Their backfills stay on record. */
  shelved: { backfills: number; bytes: number };
}

/** Whether work can go on. */
export interface Health {
  /** Whether Temporal answers. */
  temporal: boolean;
  /** How many of the project's workers are alive. */
  workers: number;
  /** When a deploy last changed anything. */
  deployedAt: string | null;
}

/** Figures for monitoring, over the runs that the ledger holds. */
export interface RunStatistics {
  workers: number;
  pipelines: {
    pipeline: string;
    state: 'done' | 'failed';
    count: number;
    seconds: number;
    /** How many took at most this many seconds. */
    buckets: { seconds: number; count: number }[];
  }[];
}
