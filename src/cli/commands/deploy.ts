import type { Command } from 'commander';
import { addCommand, needlessYes, reasonOption } from '../command.js';
import type { Session } from '../session.js';

export function addDeploy(program: Command, session: Session): void {
  addCommand(program, 'deploy', {
    summary: 'Bring tables and schedules in line with the config',
    details: 'It says what changed and what runs next. It starts no run.',
    examples: {
      'See what would change': 'deploy --dry-run',
      'Deploy, and record why': 'deploy --reason "release 2.4"',
    },
  })
    .option('--dry-run', 'say what would change, and change nothing')
    .addOption(reasonOption())
    .addOption(needlessYes())
    .action(async ({ dryRun, reason }: { dryRun?: boolean; reason?: string }) => {
      const report = await (await session.connect()).deploy({ dryRun, reason });
      await session.report(report, (render) => render.deploy(report));
    });
}
