// Who may use the page: this machine's browser, or whoever holds the token. Never another site.

import { createHmac } from 'node:crypto';
import { Hono, type Context, type MiddlewareHandler } from 'hono';
import { deleteCookie, getSignedCookie, setSignedCookie } from 'hono/cookie';
import { HTTPException } from 'hono/http-exception';
import { timingSafeEqual } from 'hono/utils/buffer';
import { quote } from '../core/text.js';
import { defaultActor } from '../project/settings.js';
import { readFields, type Fields } from './fields.js';
import { isLoopback } from './loopback.js';
import { NAME_LENGTH, SignIn } from './pages/sign-in.js';
import { render, type PageEnv } from './setting.js';

const actorNamed = (name: string): string => `${name} (status page)`;

export function access(token: string | undefined): Hono<PageEnv> {
  const app = new Hono<PageEnv>();
  if (!token) return app.use(thisMachineOnly);
  // Browsers share cookies among a host's ports, so each token has a cookie of its own.
  const cookie = `tidemark_${createHmac('sha256', token).update('cookie').digest('hex').slice(0, 12)}`;

  app.post('/sign-out', (c) => {
    deleteCookie(c, cookie);
    return c.redirect('/', 303);
  });
  return app.use(async (c, next) => {
    if (await hasBearer(c, token)) {
      c.set('actor', 'status page');
      return next();
    }
    const fields = c.req.method === 'POST' ? await readFields(c) : {};
    // The cookie is signed with the token and doesn't hold it, so a new token signs everyone out.
    const name = await getSignedCookie(c, token, cookie);
    // Another tab may have signed in since this one showed the form.
    const isSigningIn = fields.token !== undefined || fields.action === 'sign-in';
    if (isSigningIn) return signIn(c, fields, token, cookie);
    if (!name) return askToSignIn(c, '', {});
    c.set('name', name);
    c.set('actor', actorNamed(name));
    return next();
  });
}

/** Another site can point a name of its own at 127.0.0.1, but its requests then carry that name. */
const thisMachineOnly: MiddlewareHandler<PageEnv> = (c, next) => {
  const { hostname } = new URL(c.req.url);
  if (!isLoopback(hostname)) {
    const message = `Expected a request for localhost, got one for ${quote(hostname)}. Any other name needs a token.`;
    throw new HTTPException(403, { message });
  }
  c.set('actor', actorNamed(defaultActor(process.env)));
  return next();
};

async function hasBearer(c: Context, token: string): Promise<boolean> {
  const [, bearer] = /^Bearer +(.+)$/i.exec(c.req.header('Authorization') ?? '') ?? [];
  return bearer !== undefined && timingSafeEqual(bearer, token);
}

/** The form stands in for whatever page was asked for, and posts to it, so a link survives signing in. */
function askToSignIn(c: Context<PageEnv>, name: string, errors: Fields): Response | Promise<Response> {
  c.header('WWW-Authenticate', 'Bearer');
  return render(c, <SignIn form={{ fields: { name }, errors }} />, 401);
}

async function signIn(c: Context<PageEnv>, fields: Fields, token: string, cookie: string): Promise<Response> {
  const name = (fields.name ?? '').replace(/\p{Cc}/gu, '');
  const errors: Fields = {};
  if (!/[\p{L}\p{N}]/u.test(name) || name.length > NAME_LENGTH)
    errors.name = `Give a name of up to ${NAME_LENGTH} characters. It goes on the record of what you do.`;
  if (!(await timingSafeEqual(fields.token ?? '', token))) errors.token = 'That is not the token.';
  if (errors.name || errors.token) return askToSignIn(c, name, errors);

  await setSignedCookie(c, cookie, name, token, {
    httpOnly: true,
    sameSite: 'Lax',
    secure: c.req.header('Origin')?.startsWith('https:') ?? false,
  });
  const { pathname, search } = new URL(c.req.url);
  // To a browser, two slashes would begin another host's address.
  return c.redirect(pathname.replace(/^\/+/, '/') + search, 303);
}
