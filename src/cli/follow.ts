import { UnreachableError } from '../core/errors.js';
import type { BackfillDetails } from '../core/api/backfills.js';
import type { Backfill } from '../core/api/tidemark.js';
import { hasEnded } from '../core/plan/roll-up.js';
import { LiveProgress, PlainProgress } from './progress.js';
import * as render from './render/index.js';
import { EXIT, type Session } from './session.js';
import { commandLine } from './shell.js';

/** Shows a backfill's progress until it ends or pauses itself, and sets the exit code by how it went. */
export async function follow(
  session: Session,
  backfill: Backfill,
  interrupted: Promise<unknown> = session.interrupted(),
): Promise<void> {
  const { output } = session;
  const progress =
    process.stderr.isTTY && process.env.TERM !== 'dumb'
      ? new LiveProgress(output)
      : new PlainProgress(output);
  const stop = new AbortController();
  let latest: BackfillDetails = await backfill.show();

  async function watch(): Promise<void> {
    for await (const details of backfill.watch({ signal: stop.signal })) {
      latest = details;
      if (!isOver(details) && !stop.signal.aborted) progress.update(details);
    }
  }

  try {
    await Promise.race([watch(), interrupted]);
  } catch (error) {
    if (!(error instanceof UnreachableError)) throw error;
    throw new UnreachableError(
      `${error.message}\nThe work is not lost. Follow it: ${commandLine('wait', backfill.id)}`,
    );
  } finally {
    stop.abort();
    progress.end();
  }

  if (isOver(latest)) {
    session.exitCode = latest.state === 'done' || latest.state === 'held' ? EXIT.ok : EXIT.failed;
    output.print(...render.outcome(latest));
  } else {
    session.exitCode = EXIT.interrupted;
    output.note(...render.leftRunning(latest));
  }
  output.document(latest);
}

function isOver(details: BackfillDetails): boolean {
  return hasEnded(details) || details.pausedItself !== null;
}
