import { randomUUID } from 'node:crypto';
import { stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { GetOptions, LocalFile } from './file-system.js';

/** Saves the body of an answer. Its name on this machine owes nothing to its name at the source. */
export async function saveDownload(
  label: string,
  body: AsyncIterable<Uint8Array> | null,
  { directory, signal }: GetOptions,
): Promise<LocalFile> {
  const path = join(directory, randomUUID());
  await writeFile(path, body ?? '', { signal }).catch((cause: unknown) => {
    signal?.throwIfAborted();
    throw new Error(`The download of ${label} broke off`, { cause });
  });
  return { path, label, bytes: (await stat(path)).size, assertUnchanged: () => Promise.resolve() };
}
