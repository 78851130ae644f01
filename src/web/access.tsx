// Who may use the page: this machine's browser, or whoever holds the token. Never another site.

import { Hono, type Context, type MiddlewareHandler } from 'hono';
import { getSignedCookie, setSignedCookie } from 'hono/cookie';
import { HTTPException } from 'hono/http-exception';
import { timingSafeEqual } from 'hono/utils/buffer';
import { quote } from '../core/text.js';
import { defaultActor } from '../project/settings.js';
import { readFields } from './fields.js';
import { isLoopback } from './loopback.js';
import { SignIn } from './pages/sign-in.js';

export interface Visitor {
  /** `actor` is what the record says of this visitor's changes. */
  Variables: { actor: string };
}

const COOKIE = 'tidemark_session';
const NAME_LENGTH = 60;
const actorNamed = (name: string): string => (name ? `${name} (status page)` : 'status page');

export function access(token: string | undefined): Hono<Visitor> {
  if (!token) return new Hono<Visitor>().use(thisMachineOnly);
  return new Hono<Visitor>().use(async (c, next) => {
    const name = await signedInAs(c, token);
    if (name === undefined) return signIn(c, token);
    c.set('actor', actorNamed(name));
    return next();
  });
}

/** Another site can point a name of its own at 127.0.0.1, but its requests then carry that name. */
const thisMachineOnly: MiddlewareHandler<Visitor> = (c, next) => {
  const { hostname } = new URL(c.req.url);
  if (!isLoopback(hostname)) {
    const message = `Expected a request for localhost, got one for ${quote(hostname)}. Any other name needs a token.`;
    throw new HTTPException(403, { message });
  }
  c.set('actor', actorNamed(defaultActor(process.env)));
  return next();
};

async function signedInAs(c: Context, token: string): Promise<string | undefined> {
  const [, bearer] = /^Bearer +(.+)$/i.exec(c.req.header('Authorization') ?? '') ?? [];
  if (bearer && (await timingSafeEqual(bearer, token))) return '';
  // The cookie is signed with the token and doesn't hold it, so a new token signs everyone out.
  const session = await getSignedCookie(c, token, COOKIE);
  return session ? new URLSearchParams(session).get('name')! : undefined;
}

/** The form stands in for whatever page was asked for, and posts to it, so a link survives signing in. */
async function signIn(c: Context, token: string): Promise<Response> {
  const fields = await readFields(c);
  const name = (fields.name ?? '').slice(0, NAME_LENGTH);
  if (fields.token === undefined || !(await timingSafeEqual(fields.token, token))) {
    c.header('WWW-Authenticate', 'Bearer');
    return c.html(<SignIn name={name} refused={fields.token !== undefined} />, 401);
  }
  await setSignedCookie(c, COOKIE, new URLSearchParams({ name }).toString(), token, {
    httpOnly: true,
    sameSite: 'Lax',
    secure: c.req.header('Origin')?.startsWith('https:') ?? false,
  });
  const { pathname, search } = new URL(c.req.url);
  // To a browser, two slashes would begin another host's address.
  return c.redirect(pathname.replace(/^\/+/, '/') + search, 303);
}
