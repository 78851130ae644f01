import { Command } from 'commander';
import { addInit } from './commands/init.js';
import type { Session } from './session.js';

/** Each file in commands/ exports one of these, such as `addDev`. */
type AddCommands = (program: Command, session: Session) => void;

const GROUPS: Record<string, AddCommands[]> = {
  'Set up:': [addInit],
};

export function createProgram(session: Session): Command {
  const program = new Command('tidemark')
    .description('Date-partitioned data pipelines on Temporal and PostgreSQL.')
    .option('--config <file>', 'the config (default: TIDEMARK_CONFIG, else the nearest tidemark.config.ts)')
    .option('--json', 'print one JSON document on stdout')
    .on('option:config', (path: string) => (session.config = path))
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => undefined })
    .exitOverride();
  for (const [heading, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of commands) add(program, session);
  }
  return program;
}
