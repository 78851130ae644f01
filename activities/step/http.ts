import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { StepRequestInit } from '../../src/core/define/context.js';

export interface Outgoing {
  url: URL;
  method: string;
  headers: Headers;
  /** Bytes if `replay` is set. Otherwise as given, so that a large upload can stream. */
  body: RequestInit['body'];
  replay: boolean;
  init: RequestInit;
}

export async function readRequest(
  input: string | URL | Request,
  { replay, ...init }: StepRequestInit,
): Promise<Outgoing> {
  const isRead = replay === true || input instanceof Request;
  const request = new Request(input, isRead ? init : { ...init, body: null });
  const { method, headers, redirect } = request;
  return {
    url: new URL(request.url),
    method,
    headers,
    body: request.body ? new Uint8Array(await request.arrayBuffer()) : init.body,
    replay: replay ?? method === 'GET',
    init: input instanceof Request ? { ...init, signal: init.signal ?? input.signal, redirect } : init,
  };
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
    const url = new URL(location, request.url);
    if (request.init.redirect === 'error' || !/^https?:$/.test(url.protocol))
      throw refuse('unexpected redirect');

    const becomesGet = status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST';
    const headers = new Headers(request.headers);
    const dropped = [
      ...(becomesGet ? BODY_HEADERS : []),
      ...(url.origin === request.url.origin ? [] : ORIGIN_HEADERS),
    ];
    for (const name of dropped) headers.delete(name);
    request = { ...request, url, headers, ...(becomesGet && { method: 'GET', body: null }) };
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
