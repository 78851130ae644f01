import { createReadStream } from 'node:fs';
import { findPipeline } from '../../core/define/config.js';
import { describeError, InputError } from '../../core/errors.js';
import { plural } from '../../core/text.js';
import type { Session } from '../session.js';
import { dim } from '../text.js';
import { parseKeys } from './keys.js';

const MOST_MIB = 16;

/** The keys in a file, or on standard input if `path` is `-`. */
export async function readKeysFile(session: Session, pipeline: string, path: string): Promise<string[]> {
  const { calendar, each } = findPipeline((await session.connect()).config, pipeline);
  const isStdin = path === '-';
  const name = isStdin ? 'standard input' : path;
  if (isStdin && process.stdin.isTTY) session.output.note(dim('Type the keys, then Ctrl-D.'));
  try {
    const { keys, header } = parseKeys(
      await readAll(isStdin ? process.stdin : createReadStream(path)),
      calendar,
      each?.dimension,
    );
    const below = header ? `, below the header on line ${header}` : '';
    session.output.note(dim(`Read ${plural(keys.length, 'key')} from ${name}${below}.`));
    return keys;
  } catch (error) {
    const isAbsent = (error as NodeJS.ErrnoException).code === 'ENOENT';
    throw new InputError(
      `${name}: ${isAbsent ? 'There is no such file.' : describeError(error)}`,
      'keys-file',
    );
  }
}

async function readAll(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MOST_MIB * 2 ** 20) {
      throw new InputError(`Expected at most ${MOST_MIB} MiB. Split the list, or use --from and --to.`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
