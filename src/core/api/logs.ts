export interface LogEntry {
  at: string;
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  fields: Record<string, unknown>;
}

/** What a step logged, or why it was retried or failed. */
export interface LogLine extends LogEntry {
  /** The first partition of its run. */
  key: string;
  /** The last one, if its run is a span of several. */
  last?: string;
  member?: string;
  step: string;
  /** As `id` in `history`. */
  run: string;
  backfill: string;
  /** Counts its run's lines from 1. */
  number: number;
  /** How many of its run's lines just before it are no longer kept. */
  droppedBefore: number;
}

export interface LogOptions {
  /** A partition's key, which may end in `/member`. */
  key?: string;
  member?: string;
  backfill?: string;
  /** How many of the newest lines. Default: 1,000. */
  limit?: number;
}

export interface Logs {
  pipeline: string;
  /** Oldest first. */
  lines: LogLine[];
}
