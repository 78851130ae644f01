import { CommanderError } from 'commander';
import { describeError, InputError, UnreachableError } from '../core/errors.js';
import { Output } from './output.js';
import { createProgram } from './program.js';
import { EXIT, Session } from './session.js';
import { red, text } from './text.js';

/** Runs the command in `argv`, which holds only the user's arguments, and ends the process. */
export async function main(argv: readonly string[]): Promise<never> {
  const session = new Session(new Output(argv.includes('--json')));
  try {
    await createProgram(session).parseAsync(argv, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError && error.exitCode === 0)) fail(session, error);
  }
  await session.output.flush();
  // A config may have left a pool or a timer open, which would keep the process alive.
  process.exit(session.exitCode);
}

function fail(session: Session, error: unknown): void {
  const message = describeError(error);
  session.output.document({ error: { message, field: error instanceof InputError ? error.field : null } });
  session.output.note(text`${red('error:')} ${message}`);
  if (error instanceof InputError || error instanceof CommanderError) session.exitCode = EXIT.badInput;
  else session.exitCode = error instanceof UnreachableError ? EXIT.unreachable : EXIT.failed;
}
