import type { Command } from 'commander';
import { addCommand } from '../command.js';
import type { Session } from '../session.js';

export function addList(program: Command, session: Session): void {
  addCommand(program, 'list', {
    summary: 'List pipelines, schedules and next ticks',
    examples: { 'See what runs next': 'list', 'Print the names': "list --json | jq -r '.pipelines[].name'" },
  }).action(async () => {
    const list = await (await session.connect()).list();
    await session.report(list, (render) => render.pipelines(list.pipelines));
  });
}
