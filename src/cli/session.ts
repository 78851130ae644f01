import type { Output } from './output.js';

export const EXIT = { ok: 0, failed: 1, badInput: 2, unreachable: 3, interrupted: 130 } as const;

/** What one invocation's command works with. */
export class Session {
  /** The value of `--config`. */
  config: string | undefined;
  exitCode: number = EXIT.ok;

  constructor(readonly output: Output) {}

  /** Resolves on the next SIGINT or SIGTERM. The one after that ends the process as usual. */
  interrupted(): Promise<NodeJS.Signals> {
    return new Promise((resolve) => {
      const listener = (signal: NodeJS.Signals): void => {
        process.off('SIGINT', listener).off('SIGTERM', listener);
        resolve(signal);
      };
      process.on('SIGINT', listener).on('SIGTERM', listener);
    });
  }
}
