import { InputError } from '../errors.js';
import { LIMITS } from '../limits.js';
import { didYouMean, quote } from '../text.js';
import { childOf, faultOf, silentChanges, type Issue, type ParamFault } from './param-faults.js';
import type { JsonSchema } from './param-schema.js';
import { fromText } from './param-text.js';
import type { Pipeline } from './pipeline.js';

type Values = Record<string, unknown>;
type Typed = Record<string, string>;

/** The Standard Schema interface, which zod implements. Going through it works with any copy of zod. */
interface Standard {
  validate(value: unknown): Validation | Promise<Validation>;
  jsonSchema?: { input(options: object): JsonSchema };
}

interface Validation {
  value?: unknown;
  issues?: Issue[];
}

interface Conversion {
  zodSchema: { _zod: { def: { type: string; coerce?: boolean } } };
  jsonSchema: JsonSchema;
}

const standardOf = ({ params }: Pipeline): Standard | undefined =>
  params?.['~standard'] as Standard | undefined;

export function paramsJsonSchema(pipeline: Pipeline): JsonSchema | undefined {
  const libraryOptions = { unrepresentable: 'any', override: describeCoerced };
  return standardOf(pipeline)?.jsonSchema?.input({ target: 'draft-2020-12', libraryOptions });
}

/** JSON has no dates or big integers. They travel as text, which alone keeps them exact. */
function describeCoerced({ zodSchema, jsonSchema }: Conversion): void {
  const { type, coerce } = zodSchema._zod.def;
  if (!coerce || (type !== 'date' && type !== 'bigint')) return;
  jsonSchema.type = 'string';
  jsonSchema.coerces = type;
}

/** JSON with sorted keys, so that equal params are equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) => {
    if (typeof item === 'bigint') return String(item);
    if (item === null || typeof item !== 'object' || Array.isArray(item)) return item;
    return Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** Applies the pipeline's schema, with its defaults. */
export async function parseParams(pipeline: Pipeline, input: unknown): Promise<unknown> {
  const { value, faults } = await applySchema(pipeline, input ?? {});
  refuse(pipeline, faults);
  return value;
}

/** Checks params as someone gave them, and returns them as they will be stored. */
export function storableParams(pipeline: Pipeline, given: Values, typed: Typed = {}): Values {
  const { params, faults } = read(pipeline, given, typed);
  refuse(pipeline, faults);
  return params;
}

/** All that `storableParams` and `parseParams` would refuse, so that a form can mark every field at once. */
export async function paramFaults(pipeline: Pipeline, typed: Typed): Promise<ParamFault[]> {
  const { params, faults } = read(pipeline, {}, typed);
  const refused = new Set(faults.map(({ path }) => path[0]));
  const applied = await applySchema(pipeline, params);
  return [...faults, ...applied.faults.filter(({ path }) => !refused.has(path[0]))];
}

async function applySchema(
  pipeline: Pipeline,
  input: unknown,
): Promise<{ value: unknown; faults: ParamFault[] }> {
  const { value = {}, issues } = (await standardOf(pipeline)?.validate(input)) ?? {};
  if (!issues) return { value, faults: [] };
  const schema = paramsJsonSchema(pipeline);
  return { value, faults: issues.map((issue) => faultOf(issue, input, schema)) };
}

function read(pipeline: Pipeline, given: Values, typed: Typed): { params: Values; faults: ParamFault[] } {
  const schema = pipeline.params ? (paramsJsonSchema(pipeline) ?? {}) : { properties: {} };
  const values = new Map(Object.entries(given));
  const faults: ParamFault[] = [];
  for (const [name, text] of Object.entries(typed)) {
    try {
      values.set(name, fromText(text, childOf(schema, name)));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      faults.push({ path: [name], message: error.message });
    }
  }

  const json = JSON.stringify(Object.fromEntries(values));
  if (Buffer.byteLength(json) > LIMITS.paramsBytes) {
    throw new InputError(
      `Params may take ${LIMITS.paramsBytes / 1024} KiB of JSON at most. Pass a path or an id.`,
      'params',
    );
  }
  for (const [name, value] of values) {
    const param = childOf(schema, name);
    if (param) faults.push(...silentChanges(value, param, [name]));
    else if (value !== undefined) throw noSuchParam(pipeline, name, Object.keys(schema.properties ?? {}));
  }
  return { params: JSON.parse(json) as Values, faults };
}

function noSuchParam({ name, calendar }: Pipeline, unknown: string, known: string[]): InputError {
  const selectors = [`${calendar.unit}s`, 'partitions'];
  const hint =
    didYouMean(unknown, [...known, ...selectors]) ||
    ` It takes ${known.join(', ') || 'none'}. In a JSON config, '${selectors[0]}' selects partitions.`;
  return new InputError(`${name} has no param ${quote(unknown)}.${hint}`, `params.${unknown}`);
}

const FAULTS_NAMED = 10;

function refuse({ name }: Pipeline, faults: ParamFault[]): void {
  if (faults.length === 0) return;
  const sentences = faults.slice(0, FAULTS_NAMED).map(({ path, message }) => {
    const subject = path.length > 0 ? `Param ${quote(path.join('.'))}` : 'Params';
    return `${subject} of ${name}: ${message}`;
  });
  const joined = sentences.reduce((text, next) => `${text.replace(/(?<![.?!])$/, '.')} ${next}`);
  throw new InputError(joined, ['params', ...faults[0]!.path.slice(0, 1)].join('.'));
}
