import { CONTROLS, dim, escapeCharacter, paint, type Text } from './text.js';

const PATIENCE_MS = 5000;
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

/** Results go to stdout, and everything else to stderr. */
export class Output {
  readonly #write: NodeJS.WriteStream['write'];
  #hasDocument = false;
  #drawnLines = 0;
  #silence: NodeJS.Timeout | undefined;

  constructor(
    readonly json: boolean,
    private readonly streams: Pick<NodeJS.Process, 'stdout' | 'stderr'> = process,
  ) {
    const { stdout, stderr } = streams;
    this.#write = stdout.write.bind(stdout);
    // A reader that has seen enough, such as `head`, must not change what a command does or how it exits.
    for (const stream of [stdout, stderr]) {
      stream.on('error', (error: NodeJS.ErrnoException) => {
        if (error.code !== 'EPIPE') throw error;
      });
    }
    // What a config or a step prints must not spoil the document.
    if (json) stdout.write = stderr.write.bind(stderr);
  }

  /** Lines for a person, on stdout. With `--json` they go to stderr. */
  print(...lines: Text[]): void {
    this.#writeLines(this.json ? this.streams.stderr : this.streams.stdout, lines);
  }

  /** Progress and warnings, on stderr. */
  note(...lines: Text[]): void {
    this.#writeLines(this.streams.stderr, lines);
  }

  /** Replaces what the last call drew on a terminal's stderr, in one write so that it doesn't flicker. */
  redraw(lines: Text[]): void {
    const up = this.#drawnLines > 0 ? `\x1b[${this.#drawnLines}A` : '';
    this.#drawnLines = lines.length;
    // A line that wrapped would make the next drawing start too low.
    this.#writeLines(this.streams.stderr, lines, `${up}\r\x1b[J${WRAP_OFF}`, WRAP_ON);
  }

  /** With `--json`, prints the command's one document. Otherwise does nothing. */
  document(value: object): void {
    if (!this.json || this.#hasDocument) return;
    this.#hasDocument = true;
    clearTimeout(this.#silence);
    const json = JSON.stringify(value, null, this.streams.stdout.isTTY ? 2 : undefined);
    this.#write(json.replace(CONTROLS, (found) => (found === '\n' ? found : escapeCharacter(found))));
    this.#write('\n');
  }

  /** Says so if nothing else is written in the next few seconds. */
  expectWait(): void {
    clearTimeout(this.#silence);
    this.#silence = setTimeout(() => this.note(dim('Still working…')), PATIENCE_MS).unref();
  }

  /** Resolves once a pipe has taken everything, so that exiting cuts nothing off. */
  async flush(): Promise<void> {
    await new Promise((resolve) => this.#write('', resolve));
    await new Promise((resolve) => this.streams.stderr.write('', resolve));
  }

  #writeLines(stream: NodeJS.WriteStream, lines: Text[], before = '', after = ''): void {
    clearTimeout(this.#silence);
    stream.write(before + lines.map((line) => `${paint(line, stream).trimEnd()}\n`).join('') + after);
  }
}
