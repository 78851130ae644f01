import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the public API is the one in docs/api-report', async () => {
  const { code, stdout, stderr } = await promisify(execFile)(process.execPath, [
    'scripts/api.mjs',
    '--check',
  ]).catch((error) => error);
  expect(code, stdout + stderr).toBeUndefined();
});
