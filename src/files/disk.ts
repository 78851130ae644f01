import type { BigIntStats } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { NotReady, PermanentError } from '../core/errors.js';
import { changedMeanwhile, type FileSystem, type Listed, type ListOptions } from './file-system.js';

async function unlessAbsent<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  });
}

const statOf = (path: string): Promise<BigIntStats | undefined> => unlessAbsent(stat(path, { bigint: true }));

const versionFrom = ({ ino, size, ctimeNs }: BigIntStats): string => `${ino}-${size}-${ctimeNs}`;

/** A folder that can't be read is an error. The libraries for patterns pass over it, and so would lose its rows. */
async function walk(root: string, below: string, options: ListOptions): Promise<Listed[]> {
  options.signal?.throwIfAborted();
  const listed: Listed[][] = [];
  for (const entry of (await unlessAbsent(readdir(root + below, { withFileTypes: true }))) ?? []) {
    const name = below + entry.name;
    const target = entry.isSymbolicLink() ? await statOf(root + name) : entry;
    if (!target?.isDirectory()) listed.push([{ name }]);
    else if (options.mayHold(name)) listed.push(await walk(root, `${name}/`, options));
  }
  return listed.flat();
}

export const disk: FileSystem = {
  list: (folder, options) => walk(folder, '', options),

  async versionOf(path) {
    const found = await statOf(path);
    return found && versionFrom(found);
  },

  async get(path) {
    const found = await statOf(path);
    if (!found) throw new NotReady(`There is no file ${path}`);
    if (!found.isFile()) throw new PermanentError(`Expected a file, but ${path} isn't one.`);
    return {
      path,
      label: path,
      bytes: Number(found.size),
      async assertUnchanged() {
        if ((await disk.versionOf(path)) !== versionFrom(found)) throw changedMeanwhile(path);
      },
    };
  },
};
