import { describeError, InputError } from '../../core/errors.js';
import { quote } from '../../core/text.js';

const EXAMPLE = `--conf '{"months": ["2023-05"]}'`;

/** Why text is not JSON, likeliest first. Each is tried with the well-formed strings taken out. */
const CAUSES: [RegExp, string][] = [
  [/[“”„‘’]/, 'It has curly quotes, as a word processor or a chat writes them. Retype them as ".'],
  [/^'.*'$/s, 'The shell kept the single quotes around it, as cmd.exe does. Use "…" there, and \\" inside.'],
  [/'/, 'It has single quotes, and JSON needs double ones.'],
  [
    /\b(?:True|False|None)\b/,
    "It has Python's True, False or None, and JSON spells them true, false and null.",
  ],
  [/,\s*[}\]]/, 'It has a comma before a closing bracket.'],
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
  const value = parseJson(typed.trim());
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) return { ...value };
  throw new InputError(`--conf: Expected a JSON object, as in ${EXAMPLE}, got ${quote(value)}.`, 'conf');
}

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json, refuseRounded);
  } catch (error) {
    if (error instanceof InputError) throw error;
    const bare = json.replace(/"(?:[^"\\]|\\.)*"/g, '""');
    const cause = CAUSES.find(([pattern]) => pattern.test(bare))?.[1] ?? `${describeError(error)}.`;
    throw new InputError(`--conf: Expected JSON, got ${quote(json)}. ${cause}`, 'conf');
  }
}

function refuseRounded(name: string, value: unknown): unknown {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new InputError(`--conf: ${quote(name)} is too large to stay exact as a number. Quote it.`, 'conf');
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
