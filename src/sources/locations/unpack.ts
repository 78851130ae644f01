import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { FileOptions } from '../../core/define/rows.js';
import { PermanentError } from '../../core/errors.js';
import type { LocalFile } from '../../files/file-system.js';
import { Allowance, CHUNK_BYTES, damaged, mapSeveral, type SourceFile } from './source-file.js';
import { zipEntries } from './zip.js';

type Compression = NonNullable<FileOptions['compression']>;

const ARCHIVES = {
  gzip: { ending: /\.gz$/i, mark: Buffer.of(0x1f, 0x8b) },
  zip: { ending: /\.zip$/i, mark: Buffer.from('PK') },
};

/** What there is to read in these files: themselves, or what is packed in them. */
export async function unpack(files: LocalFile[], options: FileOptions): Promise<SourceFile[]> {
  const allowance = new Allowance(options.maxUnpackedBytes);
  async function contentsOf(file: LocalFile): Promise<SourceFile[]> {
    const { label, path } = file;
    const compression = options.compression ?? (await compressionByName(file));
    if (compression !== 'zip' && options.entry !== undefined) {
      throw new PermanentError(
        `${label}: The entry option is for a zip. If it is one, set compression: 'zip'.`,
      );
    }
    if (compression === 'zip') return zipEntries(file, options.entry, allowance);
    if (compression === 'gzip') return [{ label, open: () => gunzip(file, allowance) }];
    return [{ label, path, open: () => read(file) }];
  }
  return (await mapSeveral(files, contentsOf)).flat();
}

async function compressionByName({ label, path }: LocalFile): Promise<Compression | undefined> {
  const compression = (['gzip', 'zip'] as const).find((kind) => ARCHIVES[kind].ending.test(label));
  if (!compression) return undefined;
  // `fetch` has already unpacked a file that was served with a Content-Encoding.
  const handle = await open(path);
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(2)).finally(() => handle.close());
  return ARCHIVES[compression].mark.compare(buffer, 0, bytesRead, 0, bytesRead) === 0
    ? compression
    : undefined;
}

function read({ path, bytes }: LocalFile): AsyncIterable<Buffer> {
  return createReadStream(path, { highWaterMark: Math.min(bytes + 1, CHUNK_BYTES) });
}

async function* gunzip(file: LocalFile, allowance: Allowance): AsyncGenerator<Buffer> {
  const stream = createGunzip({ chunkSize: Math.min(CHUNK_BYTES, 1024 + 8 * file.bytes) });
  let packed = 0;
  try {
    for await (const chunk of pipeline(read(file), stream, () => {}) as AsyncIterable<Buffer>) {
      allowance.spend(file.label, stream.bytesWritten - packed, chunk.length);
      packed = stream.bytesWritten;
      yield chunk;
    }
  } catch (error) {
    throw damaged(file.label, 'gzip', error);
  }
}
