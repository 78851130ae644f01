import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTo, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { connect, defineConfig, startWorker } from 'tidemark';
import { expect, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../support/database.js';
import { amounts } from '../support/pipelines.js';
import { emptyProject } from '../support/program.js';
import { startProject } from '../support/project.js';

/** Makes an authority, and certificates from it for `server` and `client`. Gives the path of a file among them. */
async function issueCertificates() {
  const cwd = await emptyProject();
  const issue = (name: string, options = '') => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`;
    const command = `${request} -keyout ${name}.key -out ${name}.pem ${options}`;
    execFileSync('openssl', command.trim().split(' '), { cwd, stdio: 'pipe' });
  };
  const signed = '-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE';
  issue('authority');
  issue('server', `${signed} -addext subjectAltName=DNS:localhost`);
  issue('client', signed);
  return (file: string) => join(cwd, file);
}

/** Ends TLS in front of Temporal, for clients with a certificate only. */
async function startTlsProxy(address: string, path: (file: string) => string) {
  const [ca, cert, key] = ['authority.pem', 'server.pem', 'server.key'].map((file) =>
    readFileSync(path(file)),
  );
  const { hostname, port } = new URL(`tcp://${address}`);
  const proxy = createServer(
    { ca, cert, key, requestCert: true, ALPNProtocols: ['h2'], noDelay: true },
    (client) => {
      const server = connectTo({ host: hostname, port: Number(port), noDelay: true });
      for (const socket of [client, server])
        socket.on('error', () => {}).on('close', () => [client, server].map((end) => end.destroy()));
      client.pipe(server).pipe(client);
    },
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

test('the client and a worker reach Temporal over mutual TLS', async () => {
  const db = await freshDatabase();
  onTestFinished(() => db.drop());
  const path = await issueCertificates();
  const config = defineConfig({ pipelines: [amounts(() => 7)] });
  const anonymous = {
    ...db.env,
    TEMPORAL_ADDRESS: await startTlsProxy(db.env.TEMPORAL_ADDRESS, path),
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: path('authority.pem'),
    TEMPORAL_TLS_SERVER_NAME: 'localhost',
  };
  const env = {
    ...anonymous,
    TEMPORAL_TLS_CLIENT_CERT_PATH: path('client.pem'),
    TEMPORAL_TLS_CLIENT_KEY_DATA: readFileSync(path('client.key'), 'utf8'),
  };
  await expect(startWorker({ config, env: anonymous })).rejects.toThrow('Cannot reach Temporal');

  const tidemark = await connect({ config, env });
  onTestFinished(() => tidemark.close());
  await tidemark.deploy();
  const worker = await startWorker({ config, env, logTo: { write() {} } });
  onTestFinished(() => worker.stop());
  const load = await tidemark.trigger('amounts', { keys: ['2025-01-01'] });
  expect(await load.result()).toMatchObject({ state: 'done' });
  expect(await db.query('select amount from amounts')).toEqual([{ amount: 7 }]);
});

test("Temporal's variables count as unset when they are empty", async () => {
  const names = ['API_KEY', 'TLS', 'TLS_CLIENT_CERT_PATH', 'TLS_SERVER_NAME', 'NAMESPACE', 'PROFILE'];
  const env = Object.fromEntries(names.map((name) => [`TEMPORAL_${name}`, '']));
  const project = await startProject([amounts(() => 7)], { env });
  expect(await project.load('amounts', '2025-01-01')).toMatchObject({ state: 'done' });
});
