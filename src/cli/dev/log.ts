import { DateTime } from 'luxon';
import { dim, join, red, yellow, type Text } from '../text.js';

const ROUTINE_FIELDS = [
  'level',
  'time',
  'msg',
  'pid',
  'hostname',
  'pipeline',
  'partition',
  'step',
  'run',
  'backfill',
];

/** One of the worker's JSON log lines, for a person. */
export function logLine(json: string): Text {
  const entry = JSON.parse(json) as Record<string, unknown>;
  const [level, pipeline, partition, message] = ['level', 'pipeline', 'partition', 'msg'].map((name) =>
    show(entry[name] ?? ''),
  );
  const rest = Object.entries(entry).filter(([name]) => !ROUTINE_FIELDS.includes(name));
  return join([
    dim(DateTime.now().toFormat('HH:mm:ss')),
    level === 'error' && red(level),
    level === 'warn' && yellow(level),
    pipeline,
    partition,
    message,
    ...rest.map(([name, value]) => dim(`${name}=${show(value)}`)),
  ]);
}

function show(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
