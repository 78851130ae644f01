import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import type { FileOptions } from '../../core/define/rows.js';
import { PermanentError } from '../../core/errors.js';
import type { LocalFile } from '../../files/file-system.js';
import { Allowance, CHUNK_BYTES, damaged, type SourceFile } from './source-file.js';
import { zipEntries } from './zip.js';

type Compression = NonNullable<FileOptions['compression']>;

const ARCHIVES = {
  gzip: { ending: /\.gz$/i, mark: Buffer.of(0x1f, 0x8b) },
  zip: { ending: /\.zip$/i, mark: Buffer.from('PK') },
};

/** What there is to read in these files: themselves, or what is packed in them. */
export async function unpack(files: LocalFile[], options: FileOptions): Promise<SourceFile[]> {
  const allowance = new Allowance(options.maxUnpackedBytes);
  const unpacked: SourceFile[][] = [];
  for (const file of files) {
    const compression = options.compression ?? (await compressionByName(file));
    if (compression !== 'zip' && options.entry !== undefined) {
      throw new PermanentError(
        `${file.label}: The entry option is for a zip. If it is one, set compression: 'zip'.`,
      );
    }
    if (compression === 'zip') unpacked.push(await zipEntries(file, options.entry, allowance));
    else if (compression === 'gzip')
      unpacked.push([{ label: file.label, open: () => gunzip(file, allowance) }]);
    else unpacked.push([{ label: file.label, path: file.path, open: () => read(file) }]);
  }
  return unpacked.flat();
}

async function compressionByName({ label, path }: LocalFile): Promise<Compression | undefined> {
  const compression = (['gzip', 'zip'] as const).find((kind) => ARCHIVES[kind].ending.test(label));
  if (!compression) return undefined;
  // `fetch` has already unpacked a file that was served with a Content-Encoding.
  const start = await buffer(createReadStream(path, { end: 1 }));
  return ARCHIVES[compression].mark.subarray(0, start.length).equals(start) ? compression : undefined;
}

function read({ path, bytes }: LocalFile, chunkBytes = CHUNK_BYTES): AsyncIterable<Buffer> {
  return createReadStream(path, { highWaterMark: Math.min(bytes + 1, chunkBytes) });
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
