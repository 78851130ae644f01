// Output is built as `Text`, and only `paint` turns it into a string. So whatever a user or a source wrote
// is escaped on its way out, and no renderer has to remember to do it.
import { styleText } from 'node:util';

type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** One line, or part of one. */
export type Text = string | { style?: Style; parts: readonly Text[] };

const styled =
  (style: Style) =>
  (...parts: Text[]): Text => ({ style, parts });

export const bold = styled('bold');
export const dim = styled('dim');
export const red = styled('red');
export const green = styled('green');
export const yellow = styled('yellow');
export const cyan = styled('cyan');

/** A template literal whose values may be styled. */
export function text(literals: TemplateStringsArray, ...values: Text[]): Text {
  return { parts: literals.flatMap((literal, index) => [literal, values[index] ?? '']) };
}

/** Joins the parts that are present. */
export function join(parts: readonly (Text | false | null | undefined)[], separator = ' '): Text {
  const present = parts.filter((part): part is Text => Boolean(part));
  return { parts: present.flatMap((part, index) => (index === 0 ? [part] : [separator, part])) };
}

/** Characters that a terminal obeys rather than shows. */
export const CONTROLS = /[\p{Cc}\p{Bidi_Control}]/gu;

export function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** The text as a terminal should get it, with colours if `stream` is given and takes them. */
export function paint(line: Text, stream?: NodeJS.WriteStream): string {
  if (typeof line === 'string') return line.replace(/[\t\r\n]+/g, ' ').replace(CONTROLS, escapeCharacter);
  const inner = line.parts.map((part) => paint(part, stream)).join('');
  return line.style && stream ? styleText(line.style, inner, { stream }) : inner;
}
