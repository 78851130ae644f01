import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import { InputError } from '../../core/errors.js';
import { addCommand } from '../command.js';
import type { Session } from '../session.js';
import { commandLine } from '../shell.js';
import { cyan, dim, text } from '../text.js';

const PIPELINE = 'daily_signups';

const STARTER = `import { daily, defineConfig, pipeline, table } from 'tidemark';

// Tidemark creates the table, and fills \`day\` with each partition's date.
const signups = table('signups', {
  partitionColumn: 'day',
  columns: { plan: 'text', accounts: 'integer' },
  key: ['plan'],
});

const dailySignups = pipeline('${PIPELINE}', {
  // \`since\` only says which days exist. Old days are loaded when you ask for a backfill.
  partitions: daily({ since: '2025-01-01', zone: 'UTC' }),
  schedule: '0 7 * * *',
  concurrency: 4,
})
  .step('count_signups', ({ partition }) => {
    // These figures are made up. Ask your own source about partition.start up to partition.end.
    return { free: 40 + partition.start.day, paid: partition.start.weekday };
  })
  // The day's rows are replaced in one transaction, so running a day again is safe.
  .replace(signups, ({ results }) => [
    { plan: 'free', accounts: results.count_signups.free },
    { plan: 'paid', accounts: results.count_signups.paid },
  ]);

export default defineConfig({ pipelines: [dailySignups] });
`;

export function addInit(program: Command, session: Session): void {
  addCommand(program, 'init', {
    summary: 'Write a small config to start from',
    details: 'Its pipeline needs no network. An existing config is never overwritten.',
    examples: { 'Write tidemark.config.ts here': 'init' },
  }).action(async () => {
    const { CONFIG_NAMES } = await import('../../project/load-config.js');
    const names = session.config ? [session.config] : CONFIG_NAMES;
    const existing = names.find((name) => existsSync(name));
    if (existing) throw new InputError(`${existing} exists already, and was left as it is.`, 'config');

    const path = names[0]!;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, STARTER, { flag: 'wx' });
    session.output.document({ config: resolve(path), pipeline: PIPELINE });
    session.output.print(
      `Wrote ${path}.`,
      '',
      dim('Start the local servers and a worker:'),
      text`  ${cyan(commandLine('dev'))}`,
      dim('Then, in another terminal, load yesterday and look at the calendar:'),
      text`  ${cyan(commandLine('trigger', PIPELINE))}`,
      text`  ${cyan(commandLine('status', PIPELINE))}`,
    );
  });
}
