import { once } from 'node:events';
import { chmod, mkdtemp, open, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Query } from '../src/core/define/context.js';
import { startChild, type Child } from '../src/local/child.js';
import { startPostgres, type LocalPostgres } from '../src/local/postgres.js';
import { run } from '../src/local/programs.js';
import { startTemporal, type LocalTemporal } from '../src/local/temporal.js';
import { Database } from '../src/store/database.js';
import { countWorkers } from '../src/store/workers.js';

export const built = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const BIN = built('../src/cli/bin.js');

export interface Stack {
  directory: string;
  postgres: LocalPostgres;
  temporal: LocalTemporal;
  query: Query;
  /** When each request reached the source. */
  arrivals: number[];
  /** Runs the CLI to its end, and returns what it printed. */
  cli: (...args: string[]) => Promise<string>;
  startNode: (...args: string[]) => Child;
  startWorker: () => Promise<Child>;
}

/** Gives each measurement new servers, with the settings of `tidemark dev`, so that none inherits another's state. */
export async function withStack<T>(measure: (stack: Stack) => Promise<T>): Promise<T> {
  const cleanups: (() => unknown)[] = [];
  try {
    const directory = await mkdtemp(join(tmpdir(), 'tidemark-bench-'));
    cleanups.push(() => rm(directory, { recursive: true, force: true }));
    await chmod(directory, 0o711);
    const postgres = await startPostgres({ directory });
    cleanups.push(() => postgres.stop());
    const temporal = await startTemporal({ directory });
    cleanups.push(() => temporal.stop());
    const db = new Database(postgres.url, 2);
    cleanups.push(() => db.close());
    const log = await open(join(directory, 'worker.log'), 'w');
    cleanups.push(() => log.close());
    const arrivals: number[] = [];
    const source = createServer(({ url = '' }, response) => {
      arrivals.push(performance.now());
      response.end(JSON.stringify({ day: url.slice(-10), cents: 123456 }));
    });
    await once(source.listen(0, '127.0.0.1'), 'listening');
    cleanups.push(() => source.close());

    const env = {
      ...process.env,
      DATABASE_URL: postgres.url,
      TEMPORAL_ADDRESS: temporal.address,
      TIDEMARK_CONFIG: built('../../bench/tidemark.config.ts'),
      BENCH_API: `http://127.0.0.1:${(source.address() as AddressInfo).port}`,
      BENCH_FILES: directory,
    };
    const cli: Stack['cli'] = async (...args) =>
      (await run(process.execPath, [BIN, ...args], { env, maxBuffer: 2 ** 28 })).stdout;
    const startNode: Stack['startNode'] = (...args) => {
      const child = startChild(process.execPath, args, { env, stdio: ['ignore', log.fd, log.fd, 'ipc'] });
      cleanups.push(() => child.stop());
      return child;
    };
    const startWorker = async (): Promise<Child> => {
      const others = await countWorkers(db);
      const worker = startNode('--import', built('stalls.js'), BIN, 'worker');
      while (worker.running() && (await countWorkers(db)) <= others) await sleep(100);
      return worker;
    };
    await cli('deploy');
    return await measure({
      directory,
      arrivals,
      postgres,
      temporal,
      query: db.query,
      cli,
      startNode,
      startWorker,
    });
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}
