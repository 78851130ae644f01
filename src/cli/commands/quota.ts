import type { Command } from 'commander';
import { addCommand } from '../command.js';
import type { Session } from '../session.js';

export function addQuota(program: Command, session: Session): void {
  addCommand(program, 'quota', {
    summary: 'Show what each quota has left',
    details: 'It also says when more frees up, and whether a 429 is holding everyone back.',
    examples: { 'See why a backfill is waiting': 'quota' },
  }).action(async () => {
    const report = await (await session.connect()).quotas();
    await session.report(report, (render) => render.quotas(report.quotas));
  });
}
