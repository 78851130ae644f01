/** Whether work can go on. */
export interface Health {
  /** Whether Temporal answers. */
  temporal: boolean;
  /** How many of the project's workers are alive. */
  workers: number;
  /** When a deploy last changed anything. */
  deployedAt: string | null;
}

declare module './tidemark.js' {
  interface Tidemark {
    /** Waits a few seconds at most for Temporal. */
    health(): Promise<Health>;
  }
}
