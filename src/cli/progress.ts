import { MINUTE, SECOND } from '../core/duration.js';
import type { BackfillDetails } from '../core/reports.js';
import type { Output } from './output.js';
import { activity, holdUp, progressBar, tally } from './render/progress.js';
import { join, paint, type Text } from './text.js';

const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

/** For a terminal: a bar and a line or two, drawn again in place. */
export class LiveProgress {
  #height = 0;

  constructor(private readonly output: Output) {}

  update(details: BackfillDetails): void {
    this.#draw([join([progressBar(details), tally(details)], '  '), holdUp(details) ?? activity(details)]);
  }

  end(): void {
    this.#draw([]);
  }

  #draw(lines: Text[]): void {
    const up = this.#height > 0 ? `\x1b[${this.#height}A` : '';
    // A line that wrapped would make the next drawing start too low.
    process.stderr.write(`${up}\r\x1b[J${WRAP_OFF}`);
    this.output.note(...lines);
    process.stderr.write(WRAP_ON);
    this.#height = lines.length;
  }
}

/** For a log: a line at each tenth of the way, when something new holds it up, and as a sign of life. */
export class PlainProgress {
  #last = { at: -Infinity, tenth: 0, cause: '', holdUp: '' };

  constructor(private readonly output: Pick<Output, 'note'>) {}

  update(details: BackfillDetails, now = Date.now()): void {
    const last = this.#last;
    const why = holdUp(details);
    const tenth = Math.floor((10 * (details.done + details.failed.length)) / details.total);
    // A quota of a few requests a second flips between running and waiting, which is not news.
    const cause = why ? `${details.state} ${details.workers > 0} ${details.waiting?.why}` : last.cause;
    const said = why ? paint(why) : '';
    const quietFor = now - last.at;
    const isNews = tenth !== last.tenth || cause !== last.cause;
    if (!isNews && quietFor < (said === last.holdUp ? 5 * MINUTE : 15 * SECOND)) return;
    this.#last = { at: now, tenth, cause, holdUp: said };
    this.output.note(join([tally(details), why], '. '));
  }

  end(): void {}
}
