import { isAbsolute } from 'node:path';
import { Minimatch } from 'minimatch';
import type { Glob } from '../../core/define/location.js';
import { NotReady } from '../../core/errors.js';
import { plural } from '../../core/text.js';
import { changedMeanwhile } from '../../files/file-system.js';
import { asFolder, resolveLocation, schemeOf } from '../../files/location.js';

export interface Found {
  location: string;
  version?: string;
}

/** Only `*`, `**`, `?`, `[a-z]` and `{a,b}` mean anything, so that `report (1).csv` is just a name. */
export function matcherOf(pattern: string): Minimatch {
  return new Minimatch(pattern, { noext: true, nonegate: true, nocomment: true });
}

/** The files that match, by name, if they are all there. */
export async function expand({ pattern, atLeast, marker }: Glob, signal: AbortSignal): Promise<Found[]> {
  const [fixed] = /^[^*?[{\\]*/.exec(pattern)!;
  const wildcardsAt = fixed.lastIndexOf('/') + 1;
  const { files, path } = resolveLocation(pattern.slice(0, wildcardsAt));
  const folder = asFolder(path);
  const label = folder + pattern.slice(wildcardsAt);
  const matcher = matcherOf(pattern.slice(wildcardsAt));

  const markerAt =
    marker && resolveLocation(isAbsolute(marker) || schemeOf(marker) ? marker : folder + marker);
  const markerVersion = async (): Promise<string | undefined> =>
    markerAt ? markerAt.files.versionOf(markerAt.path, signal) : undefined;
  const marked = await markerVersion();
  if (markerAt && marked === undefined) throw new NotReady(`There is no marker file ${markerAt.path} yet`);

  const listed = await files.list(folder, {
    prefix: fixed.slice(wildcardsAt),
    mayHold: (name) => matcher.match(name, true),
    signal,
  });
  // A writer that starts again takes its marker away first.
  if ((await markerVersion()) !== marked) throw changedMeanwhile(label);

  const found = listed
    .filter(({ name }) => matcher.match(name) && !(markerAt && folder + name === markerAt.path))
    .map(({ name, version }) => ({ location: folder + name, version }))
    .sort((a, b) => (a.location < b.location ? -1 : 1));
  if (found.length < atLeast) {
    throw new NotReady(
      `Expected at least ${plural(atLeast, 'file')} to match ${label}, found ${found.length}`,
    );
  }
  return found;
}
