import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { startPostgres, startTemporal } from '../../dist/src/local/index.js';
import { freshDatabase } from '../support/database.js';

/** A PostgreSQL and a Temporal that the test may kill, and an empty database. They go when it ends. */
export async function startOwnServers() {
  const directory = await mkdtemp(join(tmpdir(), 'tidemark-chaos-'));
  const [postgres, temporal] = await Promise.all([
    startPostgres({ directory }),
    startTemporal({ directory }),
  ]);
  onTestFinished(async () => {
    await Promise.all([postgres.stop(), temporal.kill()]);
    for (const folder of [postgres.cluster, directory]) await rm(folder, { recursive: true, force: true });
  });
  const db = await freshDatabase({
    DATABASE_URL: postgres.url,
    TEMPORAL_ADDRESS: temporal.address,
    TIDEMARK_TEMPORAL_UI: temporal.ui,
  });
  return { postgres, temporal, db, directory };
}
