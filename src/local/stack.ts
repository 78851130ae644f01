import { join } from 'node:path';
import { UnreachableError } from '../core/errors.js';
import type { Env } from '../project/settings.js';
import type { Lifetime } from './lifetime.js';
import { startPostgres } from './postgres.js';
import type { LocalServer } from './server.js';
import { startTemporal } from './temporal.js';

export interface StackOptions {
  directory: string;
  /** A server that these settings name is not started. */
  given: Env;
  say: (line: string) => void;
  /** Ports to use if they are free. */
  ports?: { postgres: number; temporal: number; temporalUi: number };
}

export interface Stack {
  /** The addresses of the servers that were started. */
  settings: Env;
  /** Where PostgreSQL's data is, if it was started. */
  cluster: string | undefined;
  /** Resolves with an error to throw if one of them ends. */
  failure: Promise<UnreachableError>;
}

/** Starts PostgreSQL and Temporal, for as long as the lifetime lasts. */
export async function startStack(options: StackOptions, lifetime: Lifetime): Promise<Stack> {
  const { directory, given, say, ports } = options;
  const failures: Promise<UnreachableError>[] = [];
  function keep<Server extends LocalServer>(title: string, server: Server): Server {
    lifetime.defer(() => server.stop());
    lifetime.signal.throwIfAborted();
    failures.push(server.ended().then(() => new UnreachableError(`${title} has ended. See ${server.log}.`)));
    return server;
  }

  const postgres = given.DATABASE_URL
    ? undefined
    : keep(
        'PostgreSQL',
        await startPostgres({ directory: join(directory, 'postgres'), say, port: ports?.postgres }),
      );
  const temporal = given.TEMPORAL_ADDRESS
    ? undefined
    : keep(
        'Temporal',
        await startTemporal({
          directory: join(directory, 'temporal'),
          say,
          port: ports?.temporal,
          uiPort: ports?.temporalUi,
          namespace: given.TEMPORAL_NAMESPACE,
        }),
      );
  return {
    settings: {
      ...(postgres && { DATABASE_URL: postgres.url }),
      ...(temporal && { TEMPORAL_ADDRESS: temporal.address, TIDEMARK_TEMPORAL_UI: temporal.ui }),
    },
    cluster: postgres?.cluster,
    failure: Promise.race(failures),
  };
}
