import type { Command } from 'commander';
import { addCommand, integer } from '../command.js';
import type { Session } from '../session.js';

const A_SCREENFUL = 20;

export function addHistory(program: Command, session: Session): void {
  addCommand(program, 'history <pipeline> [key]', {
    summary: 'Show who ran what, why, and what changed',
    examples: {
      "See a pipeline's latest runs and events": 'history daily_revenue',
      'See everything that has happened to one day': 'history daily_revenue 2025-03-02',
    },
  })
    .option('-n, --limit <n>', `the most to list (default: ${A_SCREENFUL}; with --json, 1000)`, integer(1))
    .action(async (pipeline: string, key: string | undefined, flags: { limit?: number }) => {
      const limit = flags.limit ?? (session.output.json ? undefined : A_SCREENFUL);
      const history = await (await session.connect()).history(pipeline, { key, limit });
      await session.report(history, (render) => render.history(history, limit));
    });
}
