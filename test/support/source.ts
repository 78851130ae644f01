import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';

export interface Received {
  at: number;
  method: string;
  /** With its query. */
  path: string;
  query: Record<string, string>;
  headers: IncomingHttpHeaders;
  body: string;
  /** How often this method and path have been asked for, this time included. */
  nth: number;
  status?: number;
}

/** A `Response` is sent as it is, `'reset'` drops the connection, and anything else is sent as JSON. */
type Handler = (request: Received) => unknown;

/** An outside service on loopback, which keeps its own log. It stops when the test ends. */
export async function startSource(handler: Handler = () => ({})) {
  const log: Received[] = [];
  const server = createServer(async (request, response) => {
    const { method = '', url: path = '', headers } = request;
    const nth = log.filter((earlier) => earlier.path === path && earlier.method === method).length + 1;
    const query = Object.fromEntries(new URL(path, 'http://source').searchParams);
    const received: Received = { at: Date.now(), method, path, query, headers, body: '', nth };
    log.push(received);
    received.body = await text(request).catch(() => '');

    const result = await handler(received);
    if (result === 'reset') return void request.socket.destroy();
    const answer = result instanceof Response ? result : Response.json(result);
    received.status = answer.status;
    response
      .writeHead(answer.status, [...answer.headers].flat())
      .end(Buffer.from(await answer.arrayBuffer()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    log,
    paths: () => log.map(({ path }) => path),
    /** Resolves once that many requests have arrived. */
    received: (count: number) =>
      expect.poll(() => log.length, { interval: 10 }).toBeGreaterThanOrEqual(count),
    /** The most requests that arrived within any window of this length. */
    busiest: (ms: number) =>
      Math.max(...log.map(({ at }) => log.filter((other) => other.at >= at && other.at < at + ms).length)),
  };
}

export const status = (code: number, headers?: Record<string, string>) =>
  new Response('{}', { status: code, headers });
