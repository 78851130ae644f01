import { InvalidArgumentError, type Command } from 'commander';
import { commandName } from './shell.js';

export interface CommandHelp {
  /** Its line in the list of commands. */
  summary: string;
  /** What its own help adds to that. */
  details?: string;
  /** What each example does, and its arguments. */
  examples: Record<string, string>;
}

/**
 * Adds a command such as `show <id>`. To keep `--help` quick, a command's file imports the engine only
 * inside its action. An action that throws `InputError` exits 2, and `UnreachableError` 3.
 */
export function addCommand(parent: Command, usage: string, help: CommandHelp): Command {
  return parent
    .command(usage)
    .summary(help.summary)
    .description([`${help.summary}.`, help.details].filter(Boolean).join(' '))
    .addHelpText('after', examplesHelp(help.examples));
}

export function examplesHelp(examples: CommandHelp['examples']): string {
  const lines = Object.entries(examples).map(([does, args]) => `  # ${does}\n  ${commandName()} ${args}`);
  return `\nExamples:\n${lines.join('\n\n')}`;
}

/** Parses an option's value as a whole number within bounds. */
export function integer(least: number, most = Infinity): (typed: string) => number {
  return (typed) => {
    const value = /^\d{1,15}$/.test(typed) ? Number(typed) : NaN;
    if (value >= least && value <= most) return value;
    const bounds = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`Expected a whole number ${bounds}.`);
  };
}

export const port = integer(0, 65_535);
