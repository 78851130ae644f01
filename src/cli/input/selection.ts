import type { Command } from 'commander';
import { InputError } from '../../core/errors.js';
import type { Selection } from '../../core/api/request.js';
import { quote } from '../../core/text.js';
import { addSpellings, collect } from '../command.js';
import type { Session } from '../session.js';

export type RangeFlags = Pick<Selection, 'from' | 'to' | 'only'>;
export type SelectionFlags = Omit<Selection, 'keys'> & { keysFile?: string[] };

export function addRangeOptions(command: Command): Command {
  command
    .option('-s, --from <key>', 'the first partition')
    .option('-e, --to <key>', 'the last partition, which counts too')
    .option('--only <member>', 'only this member of each; may be repeated', collect);
  addSpellings(command, 'from', 'start-date', 'from-date');
  addSpellings(command, 'to', 'end-date', 'to-date');
  return command;
}

export function addSelectionOptions(command: Command): Command {
  return addRangeOptions(command.optionsGroup('Selection:'))
    .option('--keys-file <file>', 'keys from a list or a CSV file; - is standard input', collect)
    .option('--missing', 'only those with no committed rows')
    .option('--failed', 'only those whose latest run failed')
    .option('--stale', 'only those that are stale')
    .option('--written-by <id>', 'only those whose present rows this backfill wrote')
    .optionsGroup('Options:');
}

export async function readSelection(
  session: Session,
  pipeline: string,
  typedKeys: string[],
  { from, to, only, missing, failed, stale, writtenBy, keysFile = [] }: SelectionFlags,
): Promise<Selection> {
  let keys = splitKeys(typedKeys);
  for (const path of keysFile) {
    const { readKeysFile } = await import('./keys-file.js');
    keys = keys.concat(await readKeysFile(session, pipeline, path));
  }
  return { keys: keys.length > 0 ? keys : undefined, from, to, only, missing, failed, stale, writtenBy };
}

function splitKeys(typed: string[]): string[] {
  const keys = typed.flatMap((word) => word.split(/[,\r\n]/).map((key) => key.trim())).filter(Boolean);
  // An unset shell variable must not come to mean the defaults, or everything.
  if (typed.length > 0 && keys.length === 0) {
    throw new InputError(`Expected a partition's key, got ${quote(typed.join(' '))}.`, 'keys');
  }
  return keys;
}
