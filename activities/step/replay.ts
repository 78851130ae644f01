import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { deserialize, serialize } from 'node:v8';
import { LIMITS } from '../../src/core/limits.js';
import { SECRET_NAME } from '../../src/core/redact.js';
import { findAnswer, forgetAnswer, keepAnswer } from '../../src/store/answers.js';
import type { Attempt } from './attempt.js';
import type { Outgoing } from './http.js';

/** Headers that differ between two sendings of what is the same request. */
const VOLATILE =
  /request-?id|correlation|idempotency|trace|baggage|telemetry|date$|timestamp|nonce|retry|user-agent/;

interface Answer {
  status: number;
  statusText: string;
  headers: [string, string][];
  url: string;
  redirected: boolean;
  body: Uint8Array;
}

/** Keeps a step's successful answers, and hands them out again when the step runs from its top once more. */
export class Replay {
  /** How many answers this attempt has got through, old and new. */
  depth = 0;
  /** How many of them are new. */
  fresh = 0;
  #bytes: number;
  #latest: string | undefined;
  readonly #taken = new Map<string, Set<number>>();
  readonly #credentials = new Map<string, number>();

  constructor(private readonly attempt: Attempt) {
    this.#bytes = attempt.claim.keptBytes;
  }

  async answer(request: Outgoing, send: () => Promise<Response>): Promise<Response> {
    const { db, id, claim } = this.attempt;
    const identity = this.#identify(request);
    // The same request twice gets two answers, in the order of asking. One that fails frees its place for a retry.
    const taken = this.#taken.get(identity) ?? new Set<number>();
    let place = 0;
    while (taken.has(place)) place++;
    this.#taken.set(identity, taken.add(place));
    const name = digest('name', identity, String(place)).toString('hex');
    const key = digest('key', identity);

    try {
      const sealed = claim.keptBytes > 0 ? await this.#stopOnError(findAnswer(db, id.run, name)) : undefined;
      if (sealed) return this.#handOut(name, unseal(sealed, key));

      const response = await send();
      if (!response.ok) {
        taken.delete(place);
        return response;
      }
      const body = await readUpTo(
        response,
        Math.min(LIMITS.keptAnswerBytes, LIMITS.keptBytesPerStep - this.#bytes),
      );
      const { status, statusText, url, redirected } = response;
      const head = { status, statusText, url, redirected, headers: [...response.headers] };
      if (!(body instanceof Uint8Array)) return toResponse(head, body);

      const kept = seal(
        { ...head, headers: head.headers.filter(([header]) => header !== 'set-cookie'), body },
        key,
      );
      this.#bytes += kept.length;
      await this.#stopOnError(keepAnswer(db, id, name, kept));
      this.fresh++;
      return this.#handOut(name, { ...head, body });
    } catch (error) {
      taken.delete(place);
      throw error;
    }
  }

  /** For a source that refuses with a 200, as GraphQL servers do: that answer must not come back. */
  async forgetLatest(): Promise<void> {
    if (this.#latest === undefined) return;
    this.depth--;
    await forgetAnswer(this.attempt.db, this.attempt.id, this.#latest);
  }

  #handOut(name: string, answer: Answer): Response {
    this.depth++;
    this.#latest = name;
    return toResponse(answer, answer.body);
  }

  /** The step must not mistake the database's trouble for the source's. */
  #stopOnError<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      throw this.attempt.stop(error);
    });
  }

  /** Credentials count by their order of appearance: a refreshed token still matches, and two accounts don't. */
  #identify({ method, url, headers, body }: Outgoing): string {
    const stable = [...headers].filter(([name]) => !VOLATILE.test(name));
    const described = stable.map(([name, value]) => {
      if (!SECRET_NAME.test(name)) return [name, value];
      if (!this.#credentials.has(value)) this.#credentials.set(value, this.#credentials.size);
      return [name, this.#credentials.get(value)];
    });
    return digest(
      JSON.stringify([method, url.href, described]),
      (body as Uint8Array | undefined) ?? '',
    ).toString('hex');
  }
}

function digest(...parts: (string | Uint8Array)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest();
}

/** An answer may echo a key from its URL, so it is stored under a cipher that only its request opens. */
function seal(answer: Answer, key: Buffer): Buffer {
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', key, nonce);
  const text = [cipher.update(serialize(answer)), cipher.final()];
  return Buffer.concat([nonce, cipher.getAuthTag(), ...text]);
}

function unseal(sealed: Buffer, key: Buffer): Answer {
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, 12)).setAuthTag(
    sealed.subarray(12, 28),
  );
  return deserialize(Buffer.concat([decipher.update(sealed.subarray(28)), decipher.final()])) as Answer;
}

/** The whole body if it fits, and otherwise a stream of it. */
async function readUpTo({ body }: Response, limit: number): Promise<Uint8Array | ReadableStream> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (body?.values({ preventCancel: true }) ?? []) as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    if ((size += chunk.length) > limit) break;
  }
  if (size <= limit) return Buffer.concat(chunks);
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield* chunks;
    yield* (body ?? []) as AsyncIterable<Uint8Array>;
  }
  return Readable.toWeb(Readable.from(whole(), { objectMode: false })) as ReadableStream;
}

function toResponse(
  { url, redirected, ...head }: Omit<Answer, 'body'>,
  body: Uint8Array | ReadableStream,
): Response {
  const response = new Response([204, 205].includes(head.status) ? null : body, head);
  return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected } });
}
