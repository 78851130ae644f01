import { unescape } from 'node:querystring';
import { inspect } from 'node:util';
import { describeError } from './errors.js';
import { holdsSecret } from './secret-names.js';

const HIDDEN = '[hidden]';

/** How many of the credentials that requests carried are remembered. */
const MOST_LEARNED = 200;
const DEEPEST = 10;

/** What is a credential by its form alone. */
const FORMS = [
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^]*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|$)/g,
  /(?<=:\/\/[^\s:/@"\\]{0,200}:)[^\s/"\\]{1,500}(?=@)/g,
  /(?<=\b(?:Bearer|Basic) )(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,}/g,
];

/** Other names don't match at all, so that a pair inside their value is still found. */
const NAME = String.raw`(?<![\w-])([\w-]{0,30}(?:key|token|secret|pass|pwd|auth|sig|cred|cookie|session|jwt)[\w-]{0,30})`;
/** `name=value` as in a URL, and `name: 'value'` as in JSON or a printed object. */
const ASSIGNED = new RegExp(String.raw`(?<=${NAME}=)[^\s&;"'\\]+`, 'gi');
const QUOTED = new RegExp(
  String.raw`(?<=${NAME}\\?["']?(?:: ?|=)(\\?["']))(?:(?!\2)(?:\\.|[^\\\n])){1,5000}(?=\2)`,
  'gi',
);

/** Hides credentials in what is about to be logged or stored. */
export class Redactor {
  readonly #configured: string[];
  /** Each with its spellings, the most recently used last. */
  readonly #learned = new Map<string, string[]>();

  constructor(env: Record<string, string | undefined>) {
    const secrets = Object.entries(env).flatMap(([name, value = '']) => secretsIn(name, value.trim()));
    this.#configured = secrets.flatMap(spellingsOf).sort((a, b) => b.length - a.length);
  }

  /** Remembers a header or query parameter that is a credential, in case the source echoes it. */
  learn(name: string, value: string): void {
    if (!holdsSecret(name, value)) return;
    const spellings = this.#learned.get(value) ?? partsOfCredential(value).flatMap(spellingsOf);
    this.#learned.delete(value);
    this.#learned.set(value, spellings);
    if (this.#learned.size > MOST_LEARNED) this.#learned.delete(this.#learned.keys().next().value!);
  }

  hide(text: string): string {
    for (const spellings of [this.#configured, ...this.#learned.values()]) {
      for (const spelling of spellings) text = text.replaceAll(spelling, HIDDEN);
    }
    for (const form of FORMS) text = text.replace(form, HIDDEN);
    for (const pair of [ASSIGNED, QUOTED]) {
      text = text.replace(pair, (value, name: string) => (isSecretField(name, value) ? HIDDEN : value));
    }
    return text;
  }

  /** A copy that is fit for JSON. Secrets go before it is encoded, which would change how they are spelt. */
  hideIn(value: unknown, parents: readonly unknown[] = []): unknown {
    if (typeof value === 'string') return this.hide(value);
    if (typeof value !== 'object' || value === null) return value;
    if (parents.includes(value)) return '[circular]';
    if (parents.length >= DEEPEST) return '[too deep]';
    if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`;

    const within = (part: unknown): unknown => this.hideIn(part, [...parents, value]);
    if (value instanceof Error) {
      return within({ ...value, type: value.name, message: describeError(value), stack: value.stack });
    }
    if ('toJSON' in value && typeof value.toJSON === 'function') return within(value.toJSON.call(value));
    if (Array.isArray(value) || value instanceof Set) return [...(value as Iterable<unknown>)].map(within);

    const isCollection = value instanceof Map || value instanceof Headers || value instanceof URLSearchParams;
    const fields = isCollection ? [...(value as Iterable<[unknown, unknown]>)] : Object.entries(value);
    return Object.fromEntries(
      fields.map(([name, part]) => {
        const isSecret =
          ['string', 'number'].includes(typeof part) && isSecretField(String(name), String(part));
        return [this.hide(String(name)), isSecret ? HIDDEN : within(part)];
      }),
    );
  }
}

/** Among data, a bare `key` or `session` is far more often a row's than a credential, unless it looks random. */
function isSecretField(name: string, value: string): boolean {
  if (!holdsSecret(name, value)) return false;
  const isVague =
    /(key|session|pass|auth)$/i.test(name) && !/(api|access|secret|private|db).?\w+$/i.test(name);
  return !isVague || looksRandom(value);
}

function looksRandom(value: string): boolean {
  return value.length >= 12 && /\d/.test(value) && /[a-z]/i.test(value);
}

/** The secrets in a variable: all of it, or those of the URL, connection string or JSON that it holds. */
function secretsIn(name: string, value: string): string[] {
  const secrets: string[] = [];
  const isPath = /^[.~]?\/[\w./-]+\.\w{2,4}$/.test(value);
  // In the environment, even a PRIMARY_KEY or a PAGE_TOKEN is often a credential.
  const isLikely = /(key|token)$/i.test(name) && looksRandom(value);
  if ((holdsSecret(name, value) || isLikely) && !isPath) secrets.push(value);

  if (URL.canParse(value)) {
    const { username, password } = new URL(value);
    // A password such as `postgres` that is also the user's name can't be kept from anyone.
    if (password !== username) secrets.push(password, unescape(password));
  }
  for (const [part, field] of [...value.matchAll(ASSIGNED), ...value.matchAll(QUOTED)]) {
    if (isSecretField(field!, part)) secrets.push(part, unescape(part));
  }
  return secrets;
}

function partsOfCredential(credential: string): string[] {
  const [, scheme, secret = credential] = /^(\w+) (.+)$/.exec(credential) ?? [];
  if (scheme !== 'Basic') return [secret];
  const [user = '', ...password] = Buffer.from(secret, 'base64').toString().split(':');
  return [secret, password.join(':') || user];
}

/** How a secret may look in text that was encoded before it came here. */
function spellingsOf(secret: string): string[] {
  // Shorter ones would match ordinary words and numbers.
  const shortest = /^([a-z]+|\d+)$/i.test(secret) ? 8 : 6;
  if (secret.length < shortest) return [];
  const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);
  const inForm = new URLSearchParams({ '': secret }).toString().slice(1);
  const spellings = [
    secret,
    inJson(secret),
    inJson(inJson(secret)),
    inspect(secret, { breakLength: Infinity }).slice(1, -1),
    inForm,
    encodeURIComponent(Buffer.from(secret).toString()),
    Buffer.from(secret).toString('base64'),
    // A key of many lines is often printed line by line, or cut short.
    ...secret.split(/\r?\n|\\n/).filter((line) => /^[\w+/=]{16,}$/.test(line)),
  ];
  return [...new Set(spellings)];
}
