export interface Lifetime {
  /** Aborted by Ctrl-C, SIGTERM or a closed terminal. */
  readonly signal: AbortSignal;
  /** Adds a step to the clean-up. The last one added runs first. */
  readonly defer: (cleanUp: () => unknown) => void;
}

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Runs `work`, then cleans up, however it ends. An error that follows an interruption is dropped. */
export async function withLifetime(work: (lifetime: Lifetime) => Promise<void>): Promise<void> {
  const interruption = new AbortController();
  let interruptedAt = Infinity;
  const interrupt = (): void => {
    // npm passes Ctrl-C on, so a script gets it twice at once. Only a later one means "don't wait".
    if (Date.now() - interruptedAt > 1000) process.exit(130);
    interruptedAt = Date.now();
    interruption.abort();
  };
  for (const name of SIGNALS) process.on(name, interrupt);

  const cleanUps: (() => unknown)[] = [];
  try {
    await work({ signal: interruption.signal, defer: (cleanUp) => void cleanUps.unshift(cleanUp) });
  } catch (error) {
    if (!interruption.signal.aborted) throw error;
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
    for (const name of SIGNALS) process.off(name, interrupt);
  }
}
