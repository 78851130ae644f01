import { MINUTE, SECOND } from '../core/time/duration.js';
import type { BackfillDetails } from '../core/api/backfills.js';
import type { Output } from './output.js';
import { activity, holdUp, progressBar, tally } from './render/progress.js';
import { join, paint } from './text.js';

/** For a terminal: a bar and a line or two, drawn again in place. */
export class LiveProgress {
  constructor(private readonly output: Output) {}

  update(details: BackfillDetails): void {
    this.output.redraw([
      join([progressBar(details), tally(details)], '  '),
      holdUp(details) ?? activity(details),
    ]);
  }

  end(): void {
    this.output.redraw([]);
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
