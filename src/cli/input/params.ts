import { confFromText, type JsonMistake } from '../../core/define/param-text.js';
import { describeError, InputError } from '../../core/errors.js';
import { quote } from '../../core/text.js';

const SHELL_MISTAKES: JsonMistake[] = [
  [/^'.*'$/s, 'The shell kept the single quotes around it, as cmd.exe does. Use "…" there, and \\" inside.'],
  [
    /[{,]\s*\w+\s*:/,
    'Its names have no double quotes. If the shell took them, put single quotes around it all.',
  ],
  [/^[^{]*\.json$/, 'To read a file, write --conf "$(cat FILE)".'],
];

/** The object that `--conf` holds, or undefined if it wasn't given. */
export function parseConf([typed, ...others]: string[] = []): Record<string, unknown> | undefined {
  if (typed === undefined) return undefined;
  if (others.length > 0)
    throw new InputError('--conf was given twice. Put everything in one object.', 'conf');
  try {
    return confFromText(typed, SHELL_MISTAKES);
  } catch (error) {
    throw new InputError(`--conf: ${describeError(error)}`, 'conf');
  }
}

/** The `NAME=VALUE` pairs of `--param`, or undefined if there are none. */
export function parseParams(pairs: string[] | undefined): Record<string, string> | undefined {
  if (!pairs) return undefined;
  const params = new Map<string, string>();
  for (const pair of pairs) {
    const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (!name) throw new InputError(`--param: Expected NAME=VALUE, got ${quote(pair)}.`, 'params');
    if (params.has(name)) throw new InputError(`--param: ${quote(name)} was given twice.`, `params.${name}`);
    params.set(name, value);
  }
  return Object.fromEntries(params);
}
