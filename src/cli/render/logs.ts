import type { LogEntry, LogLine, Logs } from '../../core/api/logs.js';
import { labelOf } from '../../core/define/members.js';
import { plural } from '../../core/text.js';
import { dim, join, red, yellow, type Text } from '../text.js';
import { range } from './keys.js';
import { indent, present } from './layout.js';
import { timestamp } from './time.js';

const LEVELS: Record<LogEntry['level'], Text> = {
  debug: dim('debug'),
  info: 'info ',
  warn: yellow('warn '),
  error: red('error'),
};

export function logs({ pipeline, lines }: Logs, limit: number): Text[] {
  if (lines.length === 0) return [`No step of ${pipeline} has logged anything for this.`];
  return present([
    lines.length >= limit && dim(`These are the newest ${limit}. --limit shows more.`),
    ...lines.flatMap(logLine),
  ]);
}

export function logLine(line: LogLine): Text[] {
  const { at, key, last = key, member, step, droppedBefore } = line;
  const run = labelOf(range(key, last), member);
  return present([
    droppedBefore > 0 && dim(`… ${plural(droppedBefore, 'earlier line')} of ${run} not kept`),
    ...logEntry(line, join([dim(timestamp(at)), run, step], '  ')),
  ]);
}

/** What a message or a stack has past its first line is indented, so that it can't pass for a line of the log. */
export function logEntry({ level, message, fields }: LogEntry, origin?: Text): Text[] {
  const { stack, ...others } = fields;
  const hasStack = typeof stack === 'string';
  const pairs = Object.entries(hasStack ? others : fields).map(
    ([name, value]) => `${name}=${JSON.stringify(value)}`,
  );
  const [first, ...rest] = message.split(/\r?\n/);
  return [
    join([origin, LEVELS[level], first, pairs.length > 0 && dim(pairs.join(' '))], '  '),
    ...indent([...rest, ...(hasStack ? stack.split('\n').map((frame) => dim(frame)) : [])]),
  ];
}
