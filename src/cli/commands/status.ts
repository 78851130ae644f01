import type { Command } from 'commander';
import { InputError } from '../../core/errors.js';
import { addCommand } from '../command.js';
import { addRangeOptions, type RangeFlags } from '../input/selection.js';
import type { Session } from '../session.js';

export function addStatus(program: Command, session: Session): void {
  const command = addCommand(program, 'status [pipeline]', {
    summary: 'Draw a calendar of partitions, by state',
    details: 'It ends with the command that would fill the gaps. With no pipeline, it sums up all of them.',
    examples: {
      'See how every pipeline is doing': 'status',
      'Look at one quarter': 'status daily_revenue --from 2025-01-01 --to 2025-03-31',
    },
  });
  addRangeOptions(command).action(async (pipeline: string | undefined, { from, to, only }: RangeFlags) => {
    if (pipeline === undefined && (from ?? to ?? only) !== undefined) {
      throw new InputError('--from, --to and --only are about one pipeline. Name it first.', 'pipeline');
    }
    const tidemark = await session.connect();
    if (pipeline !== undefined) {
      const status = await tidemark.status(pipeline, { from, to, only });
      // With no deadline, nothing is late.
      const { deadline } = tidemark.config.pipelines.find(({ name }) => name === status.pipeline)!;
      return session.report(status, (render) =>
        render.status(deadline ? status : { ...status, due: null }, only),
      );
    }
    const pipelines = await Promise.all(tidemark.config.pipelines.map(({ name }) => tidemark.status(name)));
    return session.report({ pipelines }, (render) => render.overview(pipelines));
  });
}
