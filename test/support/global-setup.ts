// One PostgreSQL and one Temporal for the whole run, unless the environment names them.
import { mkdtemp, rm, statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { startPostgres, startTemporal, type LocalServer } from '../../src/local/index.js';

export interface ServerEnv {
  DATABASE_URL: string;
  TEMPORAL_ADDRESS: string;
  TIDEMARK_TEMPORAL_UI: string;
}

declare module 'vitest' {
  interface ProvidedContext {
    servers: ServerEnv;
    /** After how many events Temporal tells a workflow to continue as new. */
    historyLimit: number;
  }
}

const HISTORY_LIMIT = { ours: 500, usual: 4096 };
// No test crashes or replicates this server, and every connection needs PL/pgSQL.
const POSTGRES_SETTINGS = {
  fsync: 'off',
  full_page_writes: 'off',
  wal_level: 'minimal',
  max_wal_senders: 0,
  max_connections: 500,
  shared_preload_libraries: 'plpgsql',
};
const TEMPORAL_SETTINGS = [
  `limit.historyCount.suggestContinueAsNew=${HISTORY_LIMIT.ours}`,
  // Or no timer would fire in less than a second.
  'history.timerProcessorMaxTimeShift="50ms"',
  // Every test has a task queue of its own, whose metrics the server would go on reporting.
  'metrics.breakdownByTaskQueue=false',
];

/** The servers' files are cheaper to write in memory, but a container has little room there. */
async function quickestPlace() {
  const memory = await statfs('/dev/shm').catch(() => undefined);
  return memory && memory.bavail * memory.bsize > 4e9 ? '/dev/shm' : tmpdir();
}

export default async function setup(project: TestProject) {
  // For the servers that are written in Go, which collect less garbage if they may have more memory.
  process.env.GOGC ??= '400';
  const directory = await mkdtemp(join(await quickestPlace(), 'tidemark-test-'));
  const options = { directory, say: console.error };
  const folders = [directory];
  const started: LocalServer[] = [];
  let { DATABASE_URL, TEMPORAL_ADDRESS, TIDEMARK_TEMPORAL_UI = 'http://127.0.0.1:8233' } = process.env;

  if (!DATABASE_URL) {
    const postgres = await startPostgres({ ...options, settings: POSTGRES_SETTINGS });
    started.push(postgres);
    folders.push(postgres.cluster);
    DATABASE_URL = postgres.url;
  }
  project.provide('historyLimit', TEMPORAL_ADDRESS ? HISTORY_LIMIT.usual : HISTORY_LIMIT.ours);
  if (!TEMPORAL_ADDRESS) {
    const temporal = await startTemporal({ ...options, settings: TEMPORAL_SETTINGS });
    started.push(temporal);
    ({ address: TEMPORAL_ADDRESS, ui: TIDEMARK_TEMPORAL_UI } = temporal);
  }
  project.provide('servers', { DATABASE_URL, TEMPORAL_ADDRESS, TIDEMARK_TEMPORAL_UI });

  return async () => {
    await Promise.all(started.map((server) => server.stop()));
    for (const folder of folders) await rm(folder, { recursive: true, force: true });
  };
}
