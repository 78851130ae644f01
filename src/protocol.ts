// What workflows, activities and clients say to each other. Histories store it, so it may only grow.
// It holds ids and keys alone: params, results and plans stay in PostgreSQL.

export const WORKFLOWS = { backfill: 'backfill', run: 'partitionRun', tick: 'scheduleTick' } as const;

/** Tells a sleeping workflow that the database has news for it. A spare one is harmless. */
export const WAKE_SIGNAL = 'wake';

/** The failure type of a run workflow whose failure the ledger already records. */
export const RUN_FAILED = 'RunFailed';

export interface BackfillInput {
  id: string;
  /** Counts how often `retry` has reopened the backfill. */
  round: number;
  /** The last run that an earlier execution started. */
  cursor: number;
}

export interface RunInput {
  run: number;
  pipeline: string;
  key: string;
  /** The step expected next, for the UI. The database decides which one runs. */
  step: string;
}

export interface TickInput {
  pipeline: string;
}

export interface Wait {
  kind: 'wait';
  why: string;
  /** Without it, the wait lasts until a wake signal. */
  ms?: number;
}

export interface RunEnd {
  kind: 'end';
  state: 'done' | 'failed' | 'cancelled';
  rows?: number;
  error?: string;
  /** Its backfill has been cancelled, so no more runs should start. */
  halt?: boolean;
}

export type StepOutcome = { kind: 'next'; step: string } | Wait | RunEnd;

/** The next runs of a plan. They share a stage, and a stage ends before the next one starts. */
export interface PlanPage {
  kind: 'batch';
  stage: number;
  concurrency: number;
  runs: (RunInput & { workflowId: string })[];
  /** Markdown for the Temporal UI. */
  heading: string;
  progress: Progress;
}

export interface Progress {
  total: number;
  done: number;
  failed: number;
}

export interface BackfillEnd extends Progress {
  kind: 'end';
  state: 'done' | 'failed' | 'cancelled';
}

export interface TickResult {
  missed: boolean;
  backfill?: string;
}

export interface Activities {
  /** Takes the run's turn and slot, and does its next step. */
  runStep(input: RunInput): Promise<StepOutcome>;
  /** Records the end of a run whose workflow was cancelled or terminated. */
  abandonRun(input: { run: number; error: string }): Promise<void>;
  /** With no runs after the cursor, the batch is empty. */
  nextBatch(input: BackfillInput): Promise<PlanPage | Wait>;
  /** Ends the backfill, unless runs were added meanwhile. `abandoned` cancels what is left. */
  closeBackfill(input: BackfillInput & { abandoned?: string }): Promise<BackfillEnd | null>;
  handleTick(input: TickInput & { nominalTime: number }): Promise<TickResult>;
}

export const workflowIds = {
  taskQueue: (project: string): string => `tidemark@${project}`,
  schedule: (project: string, pipeline: string): string => `${pipeline}@${project}`,
  tick: (project: string, pipeline: string): string => `${pipeline}/tick@${project}`,
  backfill: (project: string, pipeline: string, id: string, round: number): string =>
    `${pipeline}/${id}${round > 0 ? `/retry-${round}` : ''}@${project}`,
  run: (project: string, pipeline: string, key: string, run: number): string =>
    `${pipeline}/${key}/run-${run}@${project}`,
};
