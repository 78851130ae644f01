import { truncate } from '../../core/text.js';
import { bold, cyan, dim, green, join, paint, red, text, yellow, type Text } from '../text.js';

export type Optional<T> = T | false | null | undefined;

const COLOURS: Record<string, (word: Text) => Text> = {
  done: green,
  running: cyan,
  failed: red,
  waiting: yellow,
  paused: yellow,
  held: cyan,
  stale: yellow,
  partial: cyan,
};

/** A state's name, or something that stands for it, in that state's colour. */
export function inState(state: string, shown: Text = state): Text {
  return (COLOURS[state] ?? dim)(shown);
}

export function present<T>(items: Optional<T | ''>[]): T[] {
  return items.filter((item): item is T => Boolean(item));
}

export function count(value: number): string {
  return value.toLocaleString('en-US');
}

export function indent(lines: Text[]): Text[] {
  return lines.map((line) => text`  ${line}`);
}

/** The blocks that have lines, with a blank line between them. */
export function paragraphs(...blocks: Optional<Text[]>[]): Text[] {
  return blocks.flatMap((block) => (block && block.length > 0 ? ['', ...block] : [])).slice(1);
}

/** Aligns cells. A column of `numeric` is aligned right. */
function columns(rows: Text[][], numeric: readonly number[] = []): Text[] {
  const measured = rows.map((row) => row.map((cell) => ({ cell, width: paint(cell).length })));
  const widths: number[] = [];
  for (const row of measured) {
    row.forEach(({ width }, index) => (widths[index] = Math.max(widths[index] ?? 0, width)));
  }
  return measured.map((row) => {
    const cells = row.map(({ cell, width }, index) => {
      const padding = ' '.repeat(widths[index]! - width);
      return numeric.includes(index) ? text`${padding}${cell}` : text`${cell}${padding}`;
    });
    return join(
      cells.filter((_, index) => widths[index]! > 0),
      '  ',
    );
  });
}

/** A row for each item. A column that is empty throughout is left out, and one of numbers is aligned right. */
export function table<T>(items: T[], cells: Record<string, (item: T) => Text | number | null>): Text[] {
  const filled = Object.entries(cells)
    .map(([heading, cell]) => ({ heading, values: items.map(cell) }))
    .filter(({ values }) => values.some((value) => value !== null && value !== ''));
  const shown = (value: Text | number | null = null): Text =>
    typeof value === 'number' ? count(value) : (value ?? '');
  return columns(
    [
      filled.map(({ heading }) => dim(heading.toUpperCase())),
      ...items.map((_, row) => filled.map(({ values }) => shown(values[row]))),
    ],
    filled.flatMap(({ values }, index) => (values.some((value) => typeof value === 'number') ? [index] : [])),
  );
}

/** Labels and their values, of a line or several. A label with no value is left out. */
export function fields(values: Record<string, Optional<Text | Text[]>>): Text[] {
  const rows = Object.entries(values).flatMap(([label, value]) =>
    present<Text>([value].flat()).map((line, index) => [index === 0 ? dim(label) : '', line]),
  );
  return indent(columns(rows));
}

/** The first few items as lines, and a line that counts the rest. */
export function firstFew<T>(items: T[], most: number, line: (item: T) => Text): Text[] {
  const shown = items.length <= most + 1 ? items : items.slice(0, most);
  const rest = items.length - shown.length;
  return present([...shown.map(line), rest > 0 && dim(`… and ${count(rest)} more (--json lists all)`)]);
}

/** What to do next, and the command that does it. */
export function hint(purpose: string, command: string): Text {
  return text`${purpose}: ${bold(command)}`;
}

/** A bar that is full only when all of it is, and empty only when none of it is. */
export function bar(part: number, whole: number, width: number): Text {
  const filled = part >= whole ? width : Math.max(Math.floor((part / whole) * width), Math.min(part, 1));
  return text`${cyan('█'.repeat(filled))}${dim('░'.repeat(width - filled))}`;
}

export function paramsOf(params: Record<string, unknown>): string {
  const pairs = Object.entries(params).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return truncate(pairs.join(' '), 200);
}
