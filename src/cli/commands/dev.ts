import { Option, type Command } from 'commander';
import { addCommand, port } from '../command.js';
import type { DevOptions } from '../dev/run.js';
import type { Session } from '../session.js';

export function addDev(program: Command, session: Session): void {
  addCommand(program, 'dev', {
    summary: 'Run PostgreSQL, Temporal, a worker and the status page locally',
    details:
      'It deploys the config, and again whenever that changes. Its state is kept in .tidemark/, where ' +
      'other commands find it. A server named by DATABASE_URL or TEMPORAL_ADDRESS is used instead of a new one.',
    examples: { 'Start everything': 'dev', 'Put the status page on another port': 'dev --port 3000' },
  })
    .option('--port <number>', "the status page's port, if it is free (default: 8234)", port)
    .addOption(new Option('--share <name...>', 'settings to hand on to other commands').hideHelp())
    .action(async (options: DevOptions) => {
      const { runDev } = await import('../dev/run.js');
      await runDev(session, options);
    });
}
