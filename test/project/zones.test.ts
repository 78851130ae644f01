import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { daily } from 'tidemark';
import { expect, inject, onTestFinished, test, vi } from 'vitest';
import { startTemporal } from '../../src/local/index.js';
import { freshDatabase } from '../support/database.js';
import { amounts } from '../support/pipelines.js';
import { emptyProject } from '../support/program.js';
import { startProject } from '../support/project.js';

const inZone = (name: string, zone: string, schedule = '0 6 * * *') =>
  amounts(() => 1, { name, partitions: daily({ since: '2025-01-01', zone }), schedule });

test("a zone's name may be in any letter case", async () => {
  const zones = ['utc', 'europe/paris', 'ASIA/KOLKATA', 'us/eastern', 'Europe/Kyiv', 'etc/gmt+5'];
  const pipelines = zones.map((zone, index) => inZone(`p${index}`, zone, '30 5,6 * * *'));
  const { tidemark } = await startProject(pipelines, { workers: 0 });
  expect(await tidemark.deploy()).toMatchObject({ changes: [], warnings: [] });
});

test('deploy says when Temporal has other rules for a zone', async () => {
  // To this server, Denver keeps no daylight saving.
  const directory = await emptyProject();
  await cp('/usr/share/zoneinfo/America/Phoenix', join(directory, 'zones/America/Denver'), {
    dereference: true,
  });
  vi.stubEnv('ZONEINFO', join(directory, 'zones'));
  const server = await startTemporal({ directory }).finally(() => vi.unstubAllEnvs());
  onTestFinished(() => server.stop());
  const db = await freshDatabase({ ...inject('servers'), TEMPORAL_ADDRESS: server.address });
  const pipelines = [
    inZone('denver', 'America/Denver'),
    inZone('hourly', 'America/Denver', '0 * * * *'),
    inZone('paris', 'Europe/Paris', '30 * * * *'),
  ];
  const { tidemark } = await startProject(pipelines, { db, workers: 0 });

  expect((await tidemark.deploy()).warnings).toEqual([
    expect.stringMatching(
      /different rules for America\/Denver.* denver .*T13:00.* 07:00 there.* zone data 20\d\d/,
    ),
  ]);
});
