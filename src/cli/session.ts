import type { Tidemark } from '../core/api/tidemark.js';
import type { Output } from './output.js';
import type * as renderers from './render/index.js';
import type { Text } from './text.js';

export const EXIT = { ok: 0, failed: 1, badInput: 2, unreachable: 3, interrupted: 130 } as const;

/** npm passes a Ctrl-C on to a child that the terminal has already sent it to. */
const ECHO_MS = 500;

/** What one invocation's command works with. It loads the engine and the renderers on first use. */
export class Session {
  /** The value of `--config`. */
  config: string | undefined;
  exitCode: number = EXIT.ok;
  #tidemark: Tidemark | undefined;

  constructor(readonly output: Output) {}

  async connect(): Promise<Tidemark> {
    this.output.expectWait();
    const { connect } = await import('../lazy.js');
    return (this.#tidemark ??= await connect({ config: this.config }));
  }

  /** Prints a command's result: `document` with `--json`, and otherwise what `describe` makes of it. */
  async report(document: object, describe: (render: typeof renderers) => Text[]): Promise<void> {
    if (this.output.json) this.output.document(document);
    else this.output.print(...describe(await import('./render/index.js')));
  }

  /** Resolves on the next SIGINT or SIGTERM. A later one ends the process as usual. */
  interrupted(): Promise<NodeJS.Signals> {
    return new Promise((resolve) => {
      const listener = (signal: NodeJS.Signals): void => {
        setTimeout(() => process.off('SIGINT', listener).off('SIGTERM', listener), ECHO_MS);
        resolve(signal);
      };
      process.on('SIGINT', listener).on('SIGTERM', listener);
    });
  }

  async close(): Promise<void> {
    await this.#tidemark?.close();
  }
}
