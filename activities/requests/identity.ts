import { randomUUID } from 'node:crypto';
import { fieldsOf, INCIDENTAL, type Field } from './answer.js';
import type { Outgoing } from './http.js';
import { digest, type Kept } from './kept.js';

/** Headers that differ between two sendings of what is the same request. */
const VOLATILE =
  /(^|-)(request-?id|correlation|idempotency|trace(parent|state|id)?|b3|baggage|telemetry|retry|user-agent)(-|$)|^amz-sdk-|^(x-)?((request|amz|ms|goog)-)?(date|timestamp|nonce)$/;

/** Names that only ever prove who is asking. In a query, a bare `key` or `token` may well say what is asked. */
const PROOF =
  /(^|[-_])(authorization|auth|cookie|signature|sig|nonce|jwt|api[-_]?key|(access|auth|api|oauth|bearer|security|session|id|private)[-_]?token)$|^oauth_timestamp$|^x-(amz|goog)-(date|credential)$/i;
const PROOF_HEADER = /^(x-)?token$|-timestamp$/;

const ACCESS_TOKEN = /^(access|auth|id|session)_?token$|^jwt$/i;
const ANY_TOKEN = /token$|^jwt$|^$/i;

/** A client certificate or a proxy may stand for an account, and can't be read from a dispatcher. */
const dispatchers = new WeakMap<object, string>();

/**
 * Says when two requests are the same one from the same account. Credentials count by their value, except
 * where the account is known: the step names it, or the token's origin or its claims show whose it is.
 */
export class Identities {
  /** The tokens that this attempt was given, each with a digest of the request that got it. */
  readonly #issued = new Map<string, { owner: string; isAccessToken: boolean }>();
  readonly #owners = new Map<string, Promise<string>>();

  constructor(private readonly kept: Kept) {}

  /** Undefined for an upload that streams. What is digested here must not change, or kept answers are lost. */
  async of({ method, url, headers, bytes, account, init }: Outgoing): Promise<string | undefined> {
    if (!bytes) return undefined;
    const described: [string, string][] = [];
    for (const [name, value] of headers) {
      const isProof = PROOF.test(name) || PROOF_HEADER.test(name);
      if (VOLATILE.test(name) || (isProof && account !== undefined)) continue;
      described.push([name, isProof ? await this.#ownerOf(value.replace(/^(bearer|token) /i, '')) : value]);
    }

    const address = new URL(url);
    for (const [name, value] of url.searchParams) {
      const isProof = PROOF.test(name) || this.#issued.get(value)?.isAccessToken;
      if (!isProof || url.searchParams.getAll(name).length > 1) continue;
      const owner = account ?? (await this.#ownerOf(value));
      if (owner !== value) address.searchParams.set(name, owner);
    }

    const parts: unknown[] = [method, address.href, described];
    if (account !== undefined) parts.push({ account });
    else if (init.dispatcher) parts.push({ dispatcher: idOf(init.dispatcher) });
    return digest(JSON.stringify(parts), bytes);
  }

  /** Notes the tokens in an answer. Those that one request gets, time after time, are one account's. */
  learn(identity: string, fields: Field[]): void {
    const rest = fields.filter(([name]) => !ANY_TOKEN.test(name) && !INCIDENTAL.test(name));
    for (const [name, value] of fields) {
      if (typeof value !== 'string' || !ANY_TOKEN.test(name)) continue;
      const owner = digest(JSON.stringify([identity, name, rest]));
      this.#issued.set(value, { owner, isAccessToken: ACCESS_TOKEN.test(name) });
    }
  }

  #ownerOf(credential: string): Promise<string> {
    if (!this.#owners.has(credential)) this.#owners.set(credential, this.#findOwner(credential));
    return this.#owners.get(credential)!;
  }

  async #findOwner(credential: string): Promise<string> {
    const claims = claimsOf(credential);
    if (claims) return digest(JSON.stringify(claims));

    // The step may cache a token, so that a later attempt uses it without seeing it issued.
    const place = { identity: digest('owner', credential), nth: 0 };
    const issued = this.#issued.get(credential);
    if (!issued) return (await this.kept.find<string>(place)) ?? credential;
    await this.kept.keep(place, issued.owner);
    return issued.owner;
  }
}

/** The lasting claims of a JSON Web Token that names its subject. */
function claimsOf(credential: string): Field[] | undefined {
  const [, payload] = /^eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]*$/.exec(credential) ?? [];
  if (!payload) return undefined;
  const claims = fieldsOf(Buffer.from(payload, 'base64url')).filter(([name]) => !INCIDENTAL.test(name));
  return claims.some(([name, value]) => name === 'sub' && value) ? claims : undefined;
}

function idOf(dispatcher: object): string {
  if (!dispatchers.has(dispatcher)) dispatchers.set(dispatcher, randomUUID());
  return dispatchers.get(dispatcher)!;
}
