import { IANAZone } from 'luxon';
import { z } from 'zod';
import { parseDuration } from './time/duration.js';
import { InputError } from './errors.js';
import { didYouMean, quote } from './text.js';

/** Parses options, or throws one line that names the subject, the field, what was expected and what came. */
export function validate<Schema extends z.ZodType>(
  subject: string,
  schema: Schema,
  value: unknown,
): z.output<Schema> {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt option also makes the right one look absent, so it is the better clue.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]!;
  const field = issue.path.join('.');
  const isComplete = ['custom', 'unrecognized_keys', 'invalid_type'].includes(issue.code);
  const message = isComplete ? issue.message : `${issue.message}, got ${quote(issue.input)}`;
  throw new InputError([subject, field, message].filter(Boolean).join(': '), field || undefined);
}

/** An object that refuses unknown options, and suggests the one that was meant. */
export function options<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `Unknown option ${quote(issue.keys[0])}.${didYouMean(issue.keys[0]!, Object.keys(shape))}`
        : undefined,
  });
}

/** Makes a zod transform of a parser that throws `InputError`. */
export function parsedBy<In, Out>(parse: (value: In) => Out): (value: In, context: z.RefinementCtx) => Out {
  return (value, context) => {
    try {
      return parse(value);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      context.addIssue({ code: 'custom', message: error.message, path: error.field ? [error.field] : [] });
      return z.NEVER;
    }
  };
}

/** A value that one of the library's functions made, known by its `kind`. */
export function madeBy<T extends { kind: string }>(kind: T['kind'], expected: string): z.ZodType<T> {
  return z.custom<T>((value) => (value as T | undefined)?.kind === kind, `Expected ${expected}`);
}

export function callback<T>(): z.ZodType<T> {
  return z.custom<T>((value) => typeof value === 'function', 'Expected a function');
}

export const name = z
  .string()
  .regex(/^[A-Za-z_][\w-]{0,62}$/, 'Expected up to 63 letters, digits, _ or -, not starting with a digit');

export const duration = z.string().transform(parsedBy(parseDuration));
export const positiveDuration = duration.refine((ms) => ms > 0, 'Expected a duration above zero');

// The first use of Intl is slow, and most calendars are in UTC.
export const zone = z
  .string()
  .refine((text) => text === 'UTC' || (/^[a-z]/i.test(text) && IANAZone.create(text).isValid), {
    error: ({ input }) => `Expected an IANA time zone such as America/New_York, got ${quote(input)}`,
  });
