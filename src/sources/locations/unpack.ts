import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { FileOptions } from '../../core/define/rows.js';
import { PermanentError } from '../../core/errors.js';
import type { LocalFile } from '../../files/file-system.js';
import { Allowance, CHUNK_BYTES, damaged, mapSeveral, type SourceFile } from './source-file.js';
import { zipEntries } from './zip.js';

const GZIP_MARK = Buffer.of(0x1f, 0x8b);

/** What there is to read in these files: themselves, or what is packed in them. */
export async function unpack(files: LocalFile[], options: FileOptions): Promise<SourceFile[]> {
  const allowance = new Allowance(options.maxUnpackedBytes);
  async function contentsOf(file: LocalFile): Promise<SourceFile[]> {
    const { label, path } = file;
    const compression = options.compression ?? compressionByName(label);
    if (compression !== 'zip' && options.entry !== undefined) {
      throw new PermanentError(
        `${label}: The entry option is for a zip. If it is one, set compression: 'zip'.`,
      );
    }
    if (compression === 'zip') return zipEntries(file, options.entry, allowance);
    if (compression === 'gzip' && (await isStillPacked(file)))
      return [{ label, open: () => gunzip(file, allowance) }];
    return [{ label, path, open: () => read(file) }];
  }
  return (await mapSeveral(files, contentsOf)).flat();
}

function compressionByName(label: string): FileOptions['compression'] {
  if (/\.gz$/i.test(label)) return 'gzip';
  return /\.zip$/i.test(label) ? 'zip' : undefined;
}

/** `fetch` has already unpacked a gzip that was served with a Content-Encoding. */
async function isStillPacked({ path }: LocalFile): Promise<boolean> {
  const handle = await open(path);
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(2)).finally(() => handle.close());
  return GZIP_MARK.compare(buffer, 0, bytesRead, 0, bytesRead) === 0;
}

function read({ path, bytes }: LocalFile): AsyncIterable<Buffer> {
  return createReadStream(path, { highWaterMark: Math.min(bytes + 1, CHUNK_BYTES) });
}

/** Each piece, with the number of the file's bytes that it came from. */
async function* inflate(file: LocalFile): AsyncGenerator<{ chunk: Buffer; packed: number }> {
  const stream = createGunzip({ chunkSize: Math.min(CHUNK_BYTES, 1024 + 8 * file.bytes) });
  let taken = 0;
  try {
    for await (const chunk of pipeline(read(file), stream, () => {}) as AsyncIterable<Buffer>) {
      const packed = stream.bytesWritten - taken;
      taken += packed;
      yield { chunk, packed };
    }
  } catch (error) {
    throw damaged(file.label, 'gzip', error);
  }
}

async function* gunzip(file: LocalFile, allowance: Allowance): AsyncGenerator<Buffer> {
  let trial: Allowance | undefined = allowance.copy();
  for await (const { chunk, packed } of inflate(file)) {
    allowance.spend(file.label, packed, chunk.length);
    if (trial && allowance.isInDoubt) {
      // Unpacking alone reaches the limit many times sooner than reading rows would.
      for await (const piece of inflate(file)) trial.spend(file.label, piece.packed, piece.chunk.length);
      trial = undefined;
    }
    yield chunk;
  }
}
