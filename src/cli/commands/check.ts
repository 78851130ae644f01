import type { Command } from 'commander';
import type { CheckReport, PipelineStatus } from '../../core/api/status.js';
import type { Tidemark } from '../../core/api/tidemark.js';
import { addCommand } from '../command.js';
import { addRangeOptions, type RangeFlags } from '../input/selection.js';
import { EXIT, type Session } from '../session.js';

export function addCheck(program: Command, session: Session): void {
  addCommand(program, 'check', {
    summary: 'Look for missed deadlines and holes',
    details:
      'It exits 1 for an overdue partition, and for a failed or missing one that a tick should have ' +
      'loaded. It needs only PostgreSQL, so it works when the workers are dead.',
    examples: { 'Run it from cron or a monitor': 'check || ./page-on-call' },
  }).action(async () => {
    const tidemark = await session.connect();
    const report = await tidemark.check();
    if (!report.ok) session.exitCode = EXIT.failed;
    const statuses = session.output.json ? [] : await statusesOfMembers(tidemark, report);
    await session.report(report, (render) => render.check(report, statuses));
  });
}

/** For each pipeline with members, how all of them stand on the newest key that has a problem. */
function statusesOfMembers(tidemark: Tidemark, { problems }: CheckReport): Promise<PipelineStatus[]> {
  const ofMembers = problems.filter(({ member }) => member !== undefined);
  const newest = new Map(ofMembers.map(({ pipeline, key }) => [pipeline, key]));
  return Promise.all([...newest].map(([pipeline, key]) => tidemark.status(pipeline, { from: key, to: key })));
}

export function addVerify(program: Command, session: Session): void {
  const command = addCommand(program, 'verify <pipeline>', {
    summary: "Compare a pipeline's tables with the ledger",
    details: 'It exits 1 if it finds duplicates, gaps, or rows that were changed from outside.',
    examples: {
      'Check everything that is loaded': 'verify daily_revenue',
      'Check one year': 'verify daily_revenue --from 2025-01-01 --to 2025-12-31',
    },
  });
  addRangeOptions(command).action(async (pipeline: string, { from, to, only }: RangeFlags) => {
    const report = await (await session.connect()).verify(pipeline, { from, to, only });
    if (!report.ok) session.exitCode = EXIT.failed;
    await session.report(report, (render) => render.verify(report));
  });
}
