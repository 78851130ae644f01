import type { Command } from 'commander';
import { addCommand, collect, integer } from '../command.js';
import { EXIT, type Session } from '../session.js';

const A_SCREENFUL = 20;

interface TryFlags {
  to?: string;
  only?: string;
  param?: string[];
  conf?: string[];
  limit?: number;
}

export function addTry(program: Command, session: Session): void {
  addCommand(program, 'try <pipeline> <key>', {
    summary: 'Run the steps here, and print the rows without writing them',
    details:
      'It needs no Temporal and no worker, and changes no table and no ledger. The requests are real, ' +
      'and so is whatever else a step does. They are charged to the quotas if PostgreSQL can be reached.',
    examples: {
      'See what one day would load': 'try daily_revenue 2025-03-02',
      'Try a span of one member': 'try ads 2025-03-01/acme --to 2025-03-07',
    },
  })
    .option('--to <key>', 'the last partition of the span, for a pipeline with batch')
    .option('--only <member>', "the member, if the key doesn't name it")
    .option('--param <name=value>', "set one of the pipeline's params; may be repeated", collect)
    .option('-c, --conf <json>', 'params in one object', collect)
    .option(
      '-n, --limit <n>',
      `the most rows to print (default: ${A_SCREENFUL}; with --json, 1000)`,
      integer(0),
    )
    .action(async (pipeline: string, key: string, flags: TryFlags) => {
      const { output } = session;
      const { parseConf, parseParams } = await import('../input/params.js');
      const { logEntry } = await import('../render/logs.js');
      const tidemark = await session.connect();
      const report = await tidemark.try(pipeline, key, {
        to: flags.to,
        member: flags.only,
        params: parseConf(flags.conf),
        textParams: parseParams(flags.param),
        limit: flags.limit ?? (output.json ? undefined : A_SCREENFUL),
        onLog: (line) => output.note(...logEntry(line, line.step)),
      });
      if (!report.ok) session.exitCode = EXIT.failed;
      await session.report(report, (render) => render.tried(report));
    });
}
