import type { Readable } from 'node:stream';
import { NotReady, PermanentError } from '../core/errors.js';
import { saveDownload } from './download.js';
import { changedMeanwhile, type FileSystem, type Listed } from './file-system.js';
import { statusOf, withS3 } from './s3-client.js';

export const s3: FileSystem = {
  list: (folder, { prefix, signal }) =>
    withS3(folder, async ({ sdk, client, Bucket, Key }) => {
      const listed: Listed[] = [];
      const pages = sdk.paginateListObjectsV2(
        { client },
        { Bucket, Prefix: Key + prefix },
        { abortSignal: signal },
      );
      for await (const { Contents = [] } of pages) {
        // Consoles make an empty object for each folder.
        const files = Contents.filter((object) => !object.Key!.endsWith('/'));
        listed.push(
          ...files.map((object) => ({ name: object.Key!.slice(Key.length), version: object.ETag })),
        );
      }
      return listed;
    }),

  versionOf: (location, signal) =>
    withS3(location, async ({ sdk, client, Bucket, Key }) => {
      try {
        return (await client.send(new sdk.HeadObjectCommand({ Bucket, Key }), { abortSignal: signal })).ETag;
      } catch (error) {
        if (statusOf(error) === 404) return undefined;
        throw error;
      }
    }),

  get: (location, options) =>
    withS3(location, async ({ sdk, client, Bucket, Key }) => {
      if (Key === '' || Key.endsWith('/')) {
        throw new PermanentError(`Expected a file, but ${location} is a folder. Use glob() for its files.`);
      }
      const command = new sdk.GetObjectCommand({ Bucket, Key, IfMatch: options.version });
      const { Body } = await client.send(command, { abortSignal: options.signal }).catch((error: Error) => {
        const isGone = error.name === 'NoSuchKey';
        if (statusOf(error) === 412 || (isGone && options.version)) throw changedMeanwhile(location);
        if (isGone) throw new NotReady(`There is no file ${location}`);
        // A bucket that may not be listed says this of a file that it doesn't have.
        if (error.name === 'AccessDenied') {
          throw new NotReady(`${location} isn't published yet, or access is denied`);
        }
        throw error;
      });
      return saveDownload(location, Body as Readable, options);
    }),
};
