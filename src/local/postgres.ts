import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createCluster, placeCluster, serverAccount, SUPERUSER } from './cluster.js';
import { freePort, LOOPBACK } from './ports.js';
import { findProgram, type Program } from './programs.js';
import { startServer, type LocalServer, type ServerOptions } from './server.js';

export interface PostgresOptions extends ServerOptions {
  /** Server settings, such as `{ fsync: 'off' }`. */
  settings?: Record<string, string | number>;
  /** The major version for a new cluster. Default: whichever is installed. */
  major?: number;
}

export interface LocalPostgres extends LocalServer {
  /** A value for `DATABASE_URL`. It holds the password. */
  readonly url: string;
  readonly port: number;
  /** The folder that holds its data. Under root, that may be outside `directory`. */
  readonly cluster: string;
}

const OLDEST_MAJOR = 14;

/** Starts a private PostgreSQL on loopback, creating its cluster the first time. */
export async function startPostgres(options: PostgresOptions): Promise<LocalPostgres> {
  const account = serverAccount();
  const cluster = await placeCluster(resolve(options.directory), account);
  const data = join(cluster, 'data');
  const isNew = !existsSync(data);
  const major = isNew ? options.major : Number(readFileSync(join(data, 'PG_VERSION'), 'utf8'));
  const command = await findProgram({ ...postgresProgram(major), account }, options.say);
  if (isNew) await createCluster(cluster, command, account);

  const settings = Object.entries({
    listen_addresses: LOOPBACK,
    unix_socket_directories: '',
    max_connections: 300,
    timezone: 'UTC',
    ...options.settings,
  }).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const [server, port] = await startServer({
    title: 'PostgreSQL',
    command,
    // On SIGTERM it would wait for every client to leave.
    options: { ...account, cwd: cluster, env: { ...process.env, LC_ALL: 'C' }, stopSignal: 'SIGINT' },
    log: resolve(options.directory, 'postgres.log'),
    ready: /ready to accept connections/,
    choosePorts: () => freePort(options.port),
    async prepare(port) {
      await removeStaleLock(join(data, 'postmaster.pid'));
      return ['-D', data, '-p', String(port), ...settings];
    },
  });
  const password = readFileSync(join(cluster, 'password'), 'utf8');
  return {
    ...server,
    port,
    cluster,
    url: `postgres://${SUPERUSER}:${password}@${LOOPBACK}:${port}/postgres`,
  };
}

/** After a reboot, the lock's process id may be another program's, which PostgreSQL would take for itself. */
async function removeStaleLock(lock: string): Promise<void> {
  if (!existsSync(lock)) return;
  const port = Number(readFileSync(lock, 'utf8').split('\n')[3]);
  if (!port || (await freePort(port)) === port) rmSync(lock, { force: true });
}

/** Existing data needs the major version that wrote it. */
function postgresProgram(major: number | undefined): Program {
  const debian = '/usr/lib/postgresql';
  const versions = existsSync(debian) ? readdirSync(debian).sort().reverse() : [];
  return {
    name: 'postgres',
    title: major ? `PostgreSQL ${major}` : `PostgreSQL ${OLDEST_MAJOR} or later`,
    places: versions.map((version) => join(debian, version, 'bin')),
    accepts(version) {
      const found = Number(/\d+/.exec(version)?.[0]);
      return major ? found === major : found >= OLDEST_MAJOR;
    },
    condaPackage: major ? `postgresql=${major}` : 'postgresql',
    advice: [
      `macOS:   brew install postgresql@${major ?? 17} && brew link --force postgresql@${major ?? 17}`,
      `Debian:  sudo apt-get install postgresql${major ? `-${major}` : ''}`,
      'Docker:  docker run -d -p 127.0.0.1:5432:5432 -e POSTGRES_PASSWORD=local postgres:17',
      '         export DATABASE_URL=postgres://postgres:local@127.0.0.1:5432/postgres',
    ],
  };
}
