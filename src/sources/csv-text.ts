import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { PermanentError } from '../core/errors.js';
import { quote } from '../core/text.js';
import type { LocalFile } from './locate.js';

const QUOTED_OR_UNTIDY = /(?<=^|[,;\t|]) ?"[^"]*(?:""[^"]*)*("?)|(\r\n?)|^[ \t]+$/gm;

/**
 * Outside quotes, ends every line with LF and empties those of only spaces. DuckDB takes neither a mix of line ends
 * nor such lines unless it is told to be lenient, and then it also drops what it can't read.
 */
async function* tidied(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let openQuote = '';
  let rest = '';
  const tidy = (lines: string): string => {
    const carried = openQuote;
    openQuote = '';
    return (carried + lines)
      .replace(QUOTED_OR_UNTIDY, (match, closing?: string, lineEnd?: string) => {
        if (closing === '') openQuote = '"';
        return closing === undefined ? (lineEnd ? '\n' : '') : match;
      })
      .slice(carried.length);
  };
  for await (const chunk of chunks) {
    const end = Math.max(chunk.lastIndexOf('\n'), chunk.lastIndexOf('\r')) + 1;
    if (end > 0) yield tidy(rest + chunk.slice(0, end));
    rest = end > 0 ? chunk.slice(end) : rest + chunk;
  }
  yield tidy(rest);
}

/** Writes a CSV file again as UTF-8 with plain line ends. */
export async function saveAsUtf8(
  file: LocalFile,
  to: string,
  encoding: string,
  signal: AbortSignal,
): Promise<void> {
  try {
    const decoder = new TextDecoderStream(encoding, { fatal: true });
    await writeFile(to, tidied(Readable.toWeb(createReadStream(file.path)).pipeThrough(decoder)), { signal });
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).startsWith('ERR_ENCODING')) throw error;
    throw new PermanentError(
      `${file.label} can't be read as ${quote(encoding)} text. ` +
        "Set the encoding option to the one it was saved in, such as 'windows-1252' or 'utf-16le'.",
    );
  }
}
