import { crc32 } from 'node:zlib';
import yauzl, { type Entry } from 'yauzl';
import { PermanentError } from '../../core/errors.js';
import { quote, someOf } from '../../core/text.js';
import type { LocalFile } from '../../files/file-system.js';
import { matcherOf } from './glob.js';
import { damaged, type Allowance, type SourceFile } from './source-file.js';

/** Folders, and what macOS and editors add unasked. */
const NO_DATA = /\/$|(^|\/)(\.[^./]|__MACOSX\/)/;

// A name is only ever compared and shown, so yauzl needn't check that it is a safe path.
const OPTIONS = { decodeStrings: false, autoClose: false };

function nameOf(entry: Entry): string {
  return yauzl.getFileNameLowLevel(entry.generalPurposeBitFlag, entry.fileNameRaw, entry.extraFields, false);
}

async function listEntries({ path, label }: LocalFile): Promise<Entry[]> {
  let zip: yauzl.ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(path, OPTIONS);
    const entries: Entry[] = [];
    for await (const entry of zip.eachEntry()) entries.push(entry);
    return entries;
  } catch (error) {
    throw damaged(label, 'zip', error);
  } finally {
    zip?.close();
  }
}

/** The entries with the name or pattern `wanted`, or else the only one. */
function choose(label: string, entries: Entry[], wanted: string | undefined): Entry[] {
  const files = entries.filter((entry) => !NO_DATA.test(nameOf(entry)));
  const names = someOf(files.map(nameOf).map(quote), 10) || 'none';
  if (wanted === undefined) {
    if (files.length === 1) return files;
    throw new PermanentError(
      `${label}: Expected one file in the zip, got ${names}. Set the entry option to a name, or to a pattern such as '*.csv'.`,
    );
  }
  const matcher = matcherOf(wanted.includes('/') ? wanted : `**/${wanted}`);
  const named = entries.filter((entry) => nameOf(entry) === wanted);
  const chosen = named.length > 0 ? named : files.filter((entry) => matcher.match(nameOf(entry)));
  if (chosen.length === 0)
    throw new PermanentError(`${label}: Expected an entry ${quote(wanted)}, got ${names}.`);
  if (chosen.length > 1 && (named.length > 0 || !/[*?[{]/.test(wanted))) {
    throw new PermanentError(`${label}: Expected one entry ${quote(wanted)}, got ${names}.`);
  }
  return chosen;
}

async function* read(path: string, entry: Entry, label: string): AsyncGenerator<Buffer> {
  let zip: yauzl.ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(path, OPTIONS);
    // yauzl checks an entry's size, but not its checksum.
    let checksum = 0;
    for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
    if (checksum !== entry.crc32) throw new Error('its checksum is wrong');
  } catch (error) {
    throw damaged(label, 'zip', error);
  } finally {
    zip?.close();
  }
}

export async function zipEntries(
  file: LocalFile,
  wanted: string | undefined,
  allowance: Allowance,
): Promise<SourceFile[]> {
  const chosen = choose(file.label, await listEntries(file), wanted);
  const unpacked = chosen.reduce((sum, { uncompressedSize }) => sum + uncompressedSize, 0);
  allowance.spend(file.label, file.bytes, unpacked);
  return chosen.map((entry) => {
    const label = `${file.label}#${nameOf(entry).replace(/\p{Cc}/gu, '?')}`;
    if (!entry.canDecodeFileData()) {
      throw new PermanentError(`${label} has a password, or is packed by another method than deflate.`);
    }
    return { label, open: () => read(file.path, entry, label) };
  });
}
