import type {
  CheckReport,
  Finding,
  LedgerChange,
  PruneReport,
  VerifyReport,
} from '../../core/api/reports.js';
import { plural } from '../../core/text.js';
import { commandLine, respell } from '../shell.js';
import { bold, green, red, text, type Text } from '../text.js';
import { byRemark, ranges, skipped } from './keys.js';
import { groupBy, hint, indent, paragraphs, present } from './layout.js';
import { instant } from './time.js';

const MOST_KEYS_IN_A_HINT = 30;

const FINDINGS: Record<Finding['kind'], string> = {
  duplicates: 'Duplicates',
  gap: 'Gaps',
  changed: 'Changed from outside',
  unrecorded: 'Not in the ledger',
};

export function check({ ok, problems, fixes }: CheckReport): Text[] {
  if (ok)
    return [text`${green('All is well:')} nothing that the schedules owe is overdue, failed or missing.`];
  return paragraphs(
    ...groupBy(problems, ({ pipeline }) => pipeline).map(([pipeline, found]) => [
      text`${bold(pipeline)}: ${red(plural(found.length, 'problem'))}`,
      ...indent(byRemark(found, ({ message }) => message)),
    ]),
    fixes.map((fix) => hint('Mend it', respell(fix))),
  );
}

export function verify({ pipeline, ok, checked, findings }: VerifyReport): Text[] {
  const compared = plural(checked, 'partition');
  if (ok)
    return [text`${green('All is well:')} the tables and the ledger of ${pipeline} agree on ${compared}.`];
  const keysOf = (...kinds: Finding['kind'][]): string[] =>
    [...new Set(findings.filter(({ kind }) => kinds.includes(kind)).map(({ key }) => key))].sort();
  const within = (keys: string[]): string[] => [pipeline, '--from', keys[0]!, '--to', keys.at(-1)!];
  const [unrecorded, gaps, damaged] = [keysOf('unrecorded'), keysOf('gap'), keysOf('duplicates', 'changed')];
  const toReload = damaged.length <= MOST_KEYS_IN_A_HINT ? [pipeline, ...damaged] : within(damaged);
  return paragraphs(
    [text`${bold(pipeline)}: ${red(plural(findings.length, 'finding'))} in ${compared}`],
    ...groupBy(findings, ({ kind, target }) => `${FINDINGS[kind]}, in ${target}:`).map(([heading, found]) => [
      heading,
      ...indent(byRemark(found, ({ message }) => message)),
    ]),
    present([
      unrecorded.length > 0 && hint('Take over the sound rows', commandLine('adopt', ...within(unrecorded))),
      damaged.length > 0 && hint('Reload the damaged ones', commandLine('backfill', ...toReload, '--rerun')),
      gaps.length > 0 && hint('Fill the gaps', commandLine('backfill', ...within(gaps), '--missing')),
    ]),
  );
}

export function ledgerChange(verb: 'adopt' | 'invalidate', change: LedgerChange, dryRun = false): Text[] {
  const { pipeline, keys } = change;
  const [did, selects] = verb === 'adopt' ? ['Adopted', '--missing'] : ['Invalidated', '--stale'];
  const toLoad = (verb === 'adopt' ? change.skipped.map(({ key }) => key) : keys).toSorted();
  const which = keys.length > 0 ? `: ${ranges(keys)}` : '.';
  return paragraphs(
    [
      text`${dryRun ? `Would ${verb}` : did} ${bold(plural(keys.length, 'partition'))} of ${pipeline}${which}`,
    ],
    change.skipped.length > 0 && ['Left as they are:', ...indent(skipped(change.skipped))],
    !dryRun &&
      toLoad.length > 0 && [
        hint(
          verb === 'adopt' ? 'Load what is still missing' : 'Reload them',
          commandLine('backfill', pipeline, selects, '--from', toLoad[0]!, '--to', toLoad.at(-1)!),
        ),
      ],
  );
}

export function prune({ before, backfills, runs, events }: PruneReport, dryRun = false): Text[] {
  const what = `${plural(backfills, 'backfill')}, ${plural(runs, 'run')} and ${plural(events, 'event')}`;
  return [`${dryRun ? 'Would delete' : 'Deleted'} the record of ${what} from before ${instant(before)}.`];
}
