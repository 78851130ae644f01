// What `try` and `runPartition` are asked to run.
import { parseLabel, parseMembers } from '../core/define/members.js';
import type { Pipeline } from '../core/define/pipeline.js';
import { blaming, InputError } from '../core/errors.js';
import { didYouMean, plural, quote } from '../core/text.js';
import type { Span } from '../core/time/calendar.js';

interface Choice {
  to?: string;
  member?: string;
  open?: boolean;
}

export function subjectOf(
  pipeline: Pipeline,
  label: string,
  choice: Choice,
): { span: Span; member: string | undefined } {
  const { key, member } = pipeline.each ? parseLabel(label) : { key: label, member: undefined };
  return { span: spanOf(pipeline, key, choice), member: memberOf(pipeline, key, member ?? choice.member) };
}

function spanOf({ name, calendar, batch }: Pipeline, key: string, { to = key, open }: Choice): Span {
  const first = blaming('key', () => calendar.parse(key));
  const last = blaming('to', () => calendar.parse(to));
  if (first.start < calendar.first.start)
    throw new InputError(`${quote(key)} is before since, ${calendar.first.key}.`);
  if (last.start < first.start)
    throw new InputError(`The span ends before it starts: from ${quote(key)} to ${quote(to)}.`, 'to');
  const periods = calendar.between(first.start, last.end);
  if (periods.length > (batch ?? 1)) {
    throw new InputError(
      `A run of ${name} loads at most ${plural(batch ?? 1, 'partition')}, got ${periods.length}.`,
      'to',
    );
  }
  if (open && !calendar.open)
    throw new InputError(`${name} loads no open partition, since its calendar lacks open: true.`, 'open');
  if (open === undefined && calendar.open) return calendar.span(periods, Date.now());
  return calendar.span(periods, open ? calendar.completeAt(last) - 1 : Infinity);
}

function memberOf({ name, each }: Pipeline, key: string, member: string | undefined): string | undefined {
  if (!each) {
    if (member === undefined) return undefined;
    throw new InputError(`${name} has no members, since it has no each.`, 'member');
  }
  if (member === undefined)
    throw new InputError(
      `${name} runs for each ${each.dimension}. Name the member, as in ${key}/MEMBER.`,
      'member',
    );
  const known = typeof each.members === 'function' ? parseMembers([member]) : each.members;
  if (known.includes(member)) return member;
  throw new InputError(`${name} has no member ${quote(member)}.${didYouMean(member, known)}`, 'member');
}
