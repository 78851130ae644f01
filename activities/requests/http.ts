import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { StepRequestInit } from '../../src/core/define/context.js';
import { PermanentError } from '../../src/core/errors.js';
import { quote } from '../../src/core/text.js';

export interface Outgoing extends Pick<StepRequestInit, 'replay' | 'account' | 'quota'> {
  url: URL;
  method: string;
  headers: Headers;
  /** Bytes if the answer is kept. Otherwise as given, so that a large upload can stream. */
  body: RequestInit['body'];
  /** The body's bytes, unless it streams. */
  bytes: Uint8Array | undefined;
  isKept: boolean;
  init: RequestInit;
}

export async function readRequest(
  input: string | URL | Request,
  { replay, account, quota, ...init }: StepRequestInit,
): Promise<Outgoing> {
  if (account !== undefined && (typeof account !== 'string' || account === '')) {
    throw new PermanentError(
      `fetch(): account: Expected the account's name or id as text, got ${quote(account)}`,
    );
  }
  const isRead = replay === true || input instanceof Request;
  const request = new Request(input, isRead ? init : { ...init, body: null });
  const { method, headers, redirect } = request;
  const body = request.body ? new Uint8Array(await request.arrayBuffer()) : init.body;
  return {
    url: new URL(request.url),
    method,
    headers,
    body,
    bytes: bytesOf(body ?? ''),
    isKept: replay ?? method === 'GET',
    replay,
    account,
    quota,
    init: input instanceof Request ? { ...init, signal: init.signal ?? input.signal, redirect } : init,
  };
}

function bytesOf(body: RequestInit['body']): Uint8Array | undefined {
  if (typeof body === 'string' || body instanceof URLSearchParams) return Buffer.from(String(body));
  return body instanceof Uint8Array ? body : undefined;
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
const BODY_HEADERS = [
  'content-type',
  'content-length',
  'content-encoding',
  'content-language',
  'content-location',
];
const ORIGIN_HEADERS = ['authorization', 'proxy-authorization', 'cookie', 'host'];

/** Follows redirects as `fetch` would, but a hop at a time, since the source counts each one. */
export async function followRedirects(
  request: Outgoing,
  send: (hop: Outgoing) => Promise<Response>,
): Promise<Response> {
  const refuse = (why: string): TypeError => new TypeError('fetch failed', { cause: new Error(why) });
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await send(request);
    const { status } = response;
    const location = response.headers.get('location');
    if (!REDIRECTS.includes(status) || location === null || request.init.redirect === 'manual') {
      return Object.defineProperty(response, 'redirected', { value: hops > 0 });
    }
    await response.body?.cancel();
    // A header comes as one character for each byte, and servers send raw UTF-8 in this one.
    const url = new URL(Buffer.from(location, 'latin1').toString(), request.url);
    if (request.init.redirect === 'error' || !/^https?:$/.test(url.protocol))
      throw refuse('unexpected redirect');

    const becomesGet = status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST';
    const headers = new Headers(request.headers);
    if (url.origin !== request.url.origin) ORIGIN_HEADERS.forEach((name) => headers.delete(name));
    request = { ...request, url, headers };
    if (becomesGet) {
      BODY_HEADERS.forEach((name) => headers.delete(name));
      request.method = 'GET';
      request.body = null;
    }
  }
  throw refuse('redirect count exceeded');
}

const currentListener = new AsyncLocalStorage<() => void>();
const listeners = new WeakMap<object, (() => void) | undefined>();
const requestOf = (message: unknown): object => (message as { request: object }).request;
subscribe('undici:request:create', (message) =>
  listeners.set(requestOf(message), currentListener.getStore()),
);
subscribe('undici:client:sendHeaders', (message) => listeners.get(requestOf(message))?.());

/** Calls `listener` when the request that `work` makes is written to its socket. */
export function onSent<T>(listener: () => void, work: () => T): T {
  return currentListener.run(listener, work);
}
