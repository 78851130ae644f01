import { chmod, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { serverAccount } from '../../src/local/cluster.js';
import { freePort } from '../../src/local/ports.js';
import { startServer } from '../../src/local/server.js';

/** Starts PgBouncer in front of a database for one test, and gives the URL to reach that through it. */
export async function startPgBouncer(url: string, settings: Record<string, string | number>) {
  const { hostname, port, username, password } = new URL(url);
  const directory = await mkdtemp(join(tmpdir(), 'tidemark-pgbouncer-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  await chmod(directory, 0o755);
  await writeFile(join(directory, 'users'), `"${username}" "${password}"\n`);

  const [server, listening] = await startServer({
    title: 'PgBouncer',
    command: 'pgbouncer',
    options: {
      ...serverAccount(),
      cwd: directory,
      env: { PATH: `${process.env.PATH}:/usr/sbin` },
      stopSignal: 'SIGQUIT',
    },
    log: join(directory, 'log'),
    ready: /process up/,
    choosePorts: () => freePort(),
    async prepare(listen_port) {
      const own = { listen_addr: '127.0.0.1', listen_port, unix_socket_dir: '', auth_file: 'users' };
      const lines = Object.entries({ ...own, ...settings }).map(([name, value]) => `${name} = ${value}`);
      const ini = ['[databases]', `* = host=${hostname} port=${port}`, '[pgbouncer]', ...lines];
      await writeFile(join(directory, 'ini'), ini.join('\n'));
      return ['ini'];
    },
  });
  onTestFinished(() => server.stop());
  return Object.assign(new URL(url), { host: `127.0.0.1:${listening}` }).href;
}
