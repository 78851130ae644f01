import { mkdir } from 'node:fs/promises';
import { resolve } from 'node:path';
import { Connection } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import { freePort, LOOPBACK } from './ports.js';
import { findProgram, type Program } from './programs.js';
import { startServer, type LocalServer, type ServerOptions } from './server.js';

export interface TemporalOptions extends ServerOptions {
  /** The port for its UI, if that is free. Default: any. */
  uiPort?: number;
  namespace?: string;
  /** More of the server's dynamic config, each as `name=value`. */
  settings?: string[];
}

export interface LocalTemporal extends LocalServer {
  /** A value for `TEMPORAL_ADDRESS`. */
  readonly address: string;
  /** The URL of its UI. */
  readonly ui: string;
}

const TEMPORAL: Program = {
  name: 'temporal',
  title: "Temporal's CLI",
  accepts: (version) => version.startsWith('temporal version'),
  condaPackage: 'temporalio-cli',
  advice: [
    'macOS:   brew install temporal',
    'Debian:  curl -sSf https://temporal.download/cli.sh | sh && export PATH="$PATH:$HOME/.temporalio/bin"',
    'Docker:  docker run -d -p 127.0.0.1:7233:7233 temporalio/temporal server start-dev --ip 0.0.0.0',
    '         export TEMPORAL_ADDRESS=127.0.0.1:7233',
  ],
};

// The server's CPU time is what limits a backfill, and these settings cut it.
const PRAGMAS = [
  'journal_mode=wal',
  // A power cut may lose the last moments, but can't corrupt the file.
  'synchronous=normal',
  'wal_autocheckpoint=10000',
  'temp_store=memory',
];
const DYNAMIC_CONFIG = [
  'history.transferProcessorMaxPollRPS=1000',
  'system.enableActivityEagerExecution=true',
  'matching.numTaskqueueReadPartitions=1',
  'matching.numTaskqueueWritePartitions=1',
  // This one is for memory, which would otherwise grow with every closed workflow.
  'history.hostLevelCacheMaxSize=512',
];

/** Starts Temporal's development server and its UI on loopback, with its state in a file. */
export async function startTemporal(options: TemporalOptions): Promise<LocalTemporal> {
  const namespace = options.namespace || 'default';
  await mkdir(options.directory, { recursive: true });
  const [server, ports] = await startServer({
    title: 'Temporal',
    command: await findProgram(TEMPORAL, options.say),
    options: { env: { ...process.env, TEMPORAL_VERSION_CHECK_DISABLED: '1' } },
    log: resolve(options.directory, 'temporal.log'),
    ready: /Metrics:\s+http/i,
    choosePorts: async () => ({ grpc: await freePort(options.port), ui: await freePort(options.uiPort) }),
    prepare: ({ grpc, ui }) => [
      ...['server', 'start-dev', `--ip=${LOOPBACK}`, `--port=${grpc}`, `--ui-port=${ui}`],
      `--db-filename=${resolve(options.directory, 'temporal.db')}`,
      `--namespace=${namespace}`,
      ...PRAGMAS.map((pragma) => `--sqlite-pragma=${pragma}`),
      ...[...DYNAMIC_CONFIG, ...(options.settings ?? [])].map((value) => `--dynamic-config-value=${value}`),
    ],
  });
  const address = `${LOOPBACK}:${ports.grpc}`;
  await keepClosedWorkflows(address, namespace).catch(async (error: unknown) => {
    await server.stop();
    throw error;
  });
  return { ...server, address, ui: `http://${LOOPBACK}:${ports.ui}` };
}

/** By default they go after a day, and with them what the links to a long backfill's runs lead to. */
async function keepClosedWorkflows(address: string, namespace: string): Promise<void> {
  const connection = await Connection.connect({ address });
  const config = { workflowExecutionRetentionTtl: msToTs('30 days') };
  await connection.workflowService.updateNamespace({ namespace, config }).finally(() => connection.close());
}
