import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

/** Serves an HTTP server over TLS on loopback, with a certificate of its own making. It stops when the test ends. */
export async function startTlsProxy(target: string, edit = (headers: object) => headers) {
  const flags = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout -';
  const pem = execFileSync('openssl', flags.split(' '), { stdio: ['ignore', 'pipe', 'ignore'] });
  const proxy = createServer({ key: pem, cert: pem }, (asked, answer) => {
    const options = { method: asked.method, headers: { ...edit(asked.headers) } };
    const passed = request(target + asked.url, options, (response) =>
      response.pipe(answer.writeHead(response.statusCode!, response.headers)),
    );
    asked.pipe(passed.on('error', () => answer.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close().closeAllConnections());
  return `https://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}
