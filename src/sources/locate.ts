import { randomUUID } from 'node:crypto';
import { stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { NotReady, PermanentError, RateLimited } from '../core/errors.js';
import type { FileSource } from '../core/define/rows.js';
import { quote } from '../core/text.js';
import type { StageOptions } from './layout.js';

export interface LocalFile {
  path: string;
  /** What messages call it. A URL's credentials and query are left out, since they may be secret. */
  label: string;
}

/** Finds a source's file on this machine, downloading it if it is a URL. */
export async function locate(source: FileSource, options: StageOptions): Promise<LocalFile> {
  const { location } = source;
  const scheme = /^([a-z][\w+.-]+):\/\//i.exec(location)?.[1]?.toLowerCase();
  if (scheme === undefined) return existing(resolve(location));
  if (!['file', 'http', 'https'].includes(scheme) || !URL.canParse(location)) {
    throw new PermanentError(
      `${source.format}(): Expected a path or a valid http(s) URL, got one that starts with ${quote(`${scheme}://`)}. ` +
        'For a cloud bucket, use a signed URL.',
    );
  }
  return scheme === 'file' ? existing(fileURLToPath(location)) : download(source, options);
}

async function existing(path: string): Promise<LocalFile> {
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT' ? new NotReady(`There is no file ${path}`) : error;
  });
  if (!found.isFile()) throw new PermanentError(`Expected a file, but ${path} isn't one.`);
  return { path, label: path };
}

async function download(source: FileSource, { fetch, signal, directory }: StageOptions): Promise<LocalFile> {
  const url = new URL(source.location);
  const label = url.origin + url.pathname;
  if (url.username || url.password) {
    throw new PermanentError(`${label}: A URL can't carry a password. Send it with the headers option.`);
  }
  const response = await fetch(url, { headers: source.options.headers, replay: false, signal });
  if (!response.ok) {
    await response.body?.cancel();
    throw failure(label, response.status);
  }
  const path = join(await directory(), randomUUID());
  await writeFile(path, response.body ?? '', { signal }).catch((cause: unknown) => {
    signal.throwIfAborted();
    throw new Error(`The download of ${label} broke off`, { cause });
  });
  return { path, label };
}

function failure(label: string, status: number): Error {
  const answered = `${label} answered ${status}`;
  // A bucket that may not be listed says 403 for a file that it doesn't have.
  if (status === 403) return new NotReady(`${answered}: it isn't published yet, or access is denied`);
  if (status === 404) return new NotReady(`${answered}: it isn't published yet, or the address is wrong`);
  if (status === 429) return new RateLimited(answered);
  return status >= 500 || status === 408 ? new Error(answered) : new PermanentError(answered);
}
