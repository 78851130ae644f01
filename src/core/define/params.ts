import { InputError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { Pipeline } from './pipeline.js';
import { didYouMean, quote } from '../text.js';

type Values = Record<string, unknown>;

interface JsonSchema extends Values {
  type?: string | string[];
  anyOf?: JsonSchema[];
  properties?: Record<string, JsonSchema>;
  additionalProperties?: unknown;
}

/** The Standard Schema interface, which zod implements. Going through it works with any copy of zod. */
interface Standard {
  validate(value: unknown): Validation | Promise<Validation>;
  jsonSchema?: { input(options: object): JsonSchema };
}

interface Validation {
  value?: unknown;
  issues?: { message: string; path?: PropertyKey[] }[];
}

const standardOf = ({ params }: Pipeline): Standard | undefined =>
  params?.['~standard'] as Standard | undefined;

export function paramsJsonSchema(pipeline: Pipeline): JsonSchema | undefined {
  const options = { target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } };
  return standardOf(pipeline)?.jsonSchema?.input(options);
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
  const { value = {}, issues } = (await standardOf(pipeline)?.validate(input ?? {})) ?? {};
  const [issue] = issues ?? [];
  if (!issue) return value;
  const path = (issue.path ?? []).map(String);
  const subject = path.length > 0 ? `Param ${quote(path.join('.'))}` : 'Params';
  throw new InputError(
    `${subject} of ${pipeline.name}: ${issue.message}`,
    ['params', ...path.slice(0, 1)].join('.'),
  );
}

/** Checks params as someone gave them, and returns them as they will be stored. */
export function storableParams(
  pipeline: Pipeline,
  given: Values,
  typed: Record<string, string> = {},
): Values {
  const schema = paramsJsonSchema(pipeline);
  const read = Object.entries(typed).map(([name, text]) => [
    name,
    fromText(text, schema?.properties?.[name]),
  ]);
  const json = JSON.stringify({ ...given, ...Object.fromEntries(read) });
  if (Buffer.byteLength(json) > LIMITS.paramsBytes) {
    throw new InputError(
      `Params may take ${LIMITS.paramsBytes / 1024} KiB of JSON at most. Pass a path or an id.`,
      'params',
    );
  }
  const params = JSON.parse(json) as Values;

  // zod drops unknown keys, which would turn a typo into a run with the default.
  const isClosed = !pipeline.params || (schema?.properties !== undefined && !schema.additionalProperties);
  const known = Object.keys(schema?.properties ?? {});
  const unknown = Object.keys(params).find((name) => !known.includes(name));
  if (isClosed && unknown !== undefined) {
    const selectors = [`${pipeline.calendar.unit}s`, 'partitions'];
    const hint =
      didYouMean(unknown, [...known, ...selectors]) ||
      ` It takes ${known.join(', ') || 'none'}. In --conf, '${selectors[0]}' selects partitions.`;
    throw new InputError(`${pipeline.name} has no param ${quote(unknown)}.${hint}`, `params.${unknown}`);
  }
  return params;
}

/** Text stays text where the schema takes it, so that an account `007` isn't the number 7. */
function fromText(text: string, schema: JsonSchema | undefined): unknown {
  if ([schema, ...(schema?.anyOf ?? [])].some((option) => [option?.type].flat().includes('string')))
    return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
