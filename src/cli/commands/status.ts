import type { Command } from 'commander';
import type { PipelineStatus } from '../../core/api/status.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { InputError } from '../../core/errors.js';
import { addCommand } from '../command.js';
import { addRangeOptions, type RangeFlags } from '../input/selection.js';
import type { Session } from '../session.js';

const LATEST_SHOWN = 14;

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
    const { pipelines } = await tidemark.overview({ keys: LATEST_SHOWN });
    const report = {
      pipelines: session.output.json ? await withEveryPartition(tidemark, pipelines) : pipelines,
    };
    return session.report(report, (render) => render.overview(pipelines));
  });
}

/** Up to this many partitions in all, the JSON lists each of them. */
const MOST_LISTED = 100_000;

async function withEveryPartition(tidemark: Tidemark, sums: PipelineStatus[]): Promise<PipelineStatus[]> {
  const total = sums.flatMap(({ counts }) => Object.values(counts)).reduce((sum, count) => sum + count, 0);
  return total > MOST_LISTED ? sums : Promise.all(sums.map(({ pipeline }) => tidemark.status(pipeline)));
}
