import { expect, test } from 'vitest';
import { startProject } from '../support/project.js';
import { startSource } from '../support/source.js';
import { cliWith, CONFIG } from './bin.js';

test('a rewrite is held, reviewed, published with a yes, and undone', async () => {
  const project = await startProject(CONFIG);
  const cli = cliWith(() => project.env);
  process.env.SOURCE_URL = (await startSource(() => ({}))).url;

  const held = await cli.run(
    'backfill revenue --from 2026-01-01 --to 2026-01-11 --hold --keep 7d --id new --yes',
  );
  expect(held).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/can be undone for 7d.*Held.*publish new/s),
  });
  const [diff, unconfirmed] = await Promise.all([cli.run('diff new'), cli.run('publish new')]);
  expect(diff.stdout).toMatch(/would change 11 of 11 partitions/);
  expect(unconfirmed).toMatchObject({ code: 2, stderr: expect.stringContaining('add --yes') });
  expect((await cli.json('publish new --yes')).keys).toHaveLength(11);
  const undone = await cli.run('undo new --yes');
  expect(undone).toMatchObject({ code: 0, stdout: expect.stringContaining('Undid 11 partitions') });
});
