import { once } from 'node:events';
import { createServer } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import { describeError, InputError } from '../core/errors.js';
import { Redactor } from '../core/redact.js';
import type { RunningWorker, WorkerHealth } from '../core/api/tidemark.js';
import { createLogger } from '../worker/logger.js';

const NOT_READY: WorkerHealth = { ok: false, postgres: false, temporal: false };

/** Serves `/healthz` for as long as the process lives, and resolves with its URL. */
export async function serveHealth(
  port: number,
  host: string,
  worker: () => RunningWorker | undefined,
): Promise<string> {
  const server = createServer((request, response) => {
    if (request.url?.split('?')[0] !== '/healthz') return void response.writeHead(404).end();
    const answer = (health = NOT_READY): void => {
      response.writeHead(health.ok ? 200 : 503, { 'content-type': 'application/json' });
      response.end(JSON.stringify(health));
    };
    Promise.resolve(worker()?.health()).then(answer, () => answer());
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new InputError(
      `Can't serve /healthz: ${describeError(error)}. Choose another address or port.`,
      'health-port',
    );
  });
  return `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/healthz`;
}

/** One step's forgotten promise must not take down every other step in the process. */
export function surviveStrayRejections(): void {
  process.on('unhandledRejection', (error) => {
    const logger = createLogger(process.env, new Redactor(process.env));
    const stack = error instanceof Error ? error.stack : undefined;
    logger.error({ error: describeError(error), stack }, 'a promise was rejected and nothing awaited it');
  });
}
