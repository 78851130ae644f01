import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import type { RunningWorker } from '../../core/api/tidemark.js';
import { addCommand, integer, port } from '../command.js';
import type { Session } from '../session.js';

interface WorkerFlags {
  slots?: number;
  healthPort?: number;
  healthHost: string;
}

export function addWorker(program: Command, session: Session): void {
  addCommand(program, 'worker', {
    summary: 'Run one worker',
    details: 'On SIGTERM or Ctrl-C it finishes or hands over its steps, then exits. It logs JSON to stderr.',
    examples: {
      'Run a worker': 'worker',
      'Run one in a container, with a probe': 'worker --health-port 8081 --health-host 0.0.0.0',
    },
  })
    .option('--slots <n>', 'the most steps at once (default: TIDEMARK_WORKER_SLOTS, else 32)', integer(1))
    .option('--health-port <n>', 'serve /healthz on this port; 0 picks a free one', port)
    .option('--health-host <address>', 'the address for /healthz', '127.0.0.1')
    .action((flags: WorkerFlags) => runWorker(session, flags));
}

async function runWorker(session: Session, { slots, healthPort, healthHost }: WorkerFlags): Promise<void> {
  // With memory to spare, V8 lets garbage grow to three times what is in use before it collects any.
  setFlagsFromString('--heap-growing-percent=50');
  const { startWorker } = await import('../../lazy.js');
  const { serveHealth, surviveStrayRejections } = await import('../health.js');
  const interrupted = session.interrupted();
  let worker: RunningWorker | undefined = undefined;
  // The port comes first, so that a worker which can't have it takes no work.
  const healthUrl = healthPort === undefined ? null : await serveHealth(healthPort, healthHost, () => worker);

  surviveStrayRejections();
  worker = await startWorker({ config: session.config, slots });
  await session.report({ pid: process.pid, healthUrl }, () => [
    `The worker is ready.${healthUrl ? ` Its health is at ${healthUrl}` : ''}`,
  ]);
  await Promise.race([worker.done, interrupted]);
  await worker.stop();
}
