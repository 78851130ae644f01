const HIDDEN = '[hidden]';

/** Names of variables, headers and query parameters that hold credentials. */
export const SECRET_NAME = /auth|key|token|secret|passw|credential|cookie|signature|session|webhook/i;

const SECRET_VARIABLE = /(^|_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|WEBHOOK)(_URL)?$|^PGPASSWORD$/i;

/** Shorter values would match ordinary words and numbers. */
const SHORTEST = 8;

// None of these eats a quote or a backslash, so a line of JSON stays JSON.
const PATTERNS = [
  /(?<=:\/\/[^\s:/@"\\]{0,200}:)[^\s/@"\\]+(?=@)/g,
  /(?<=\b(?:Bearer|Basic) )(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,}/g,
  /(?<=[?&;\s](?:[\w-]{0,30}(?:api_?key|token|secret|password|signature))=|[?&](?:key|sig|auth)=)[^\s&"'\\]+/gi,
];

/** Hides credentials in text that is about to be logged or stored. */
export class Redactor {
  readonly #configured: string[];
  readonly #seen = new Set<string>();

  constructor(env: Record<string, string | undefined>) {
    this.#configured = Object.entries(env)
      .map(([name, value = '']) =>
        SECRET_VARIABLE.test(name) ? value : URL.canParse(value) ? new URL(value).password : '',
      )
      .filter((secret) => secret.length >= SHORTEST);
  }

  /** Remembers a credential that a request carried, in case the source echoes it. */
  learn(credential: string): void {
    const secret = credential.replace(/^\w+ /, '');
    if (secret.length < SHORTEST) return;
    this.#seen.delete(secret);
    this.#seen.add(secret);
    if (this.#seen.size > 200) this.#seen.delete(this.#seen.values().next().value!);
  }

  hide(text: string): string {
    for (const secret of [...this.#configured, ...this.#seen]) text = text.replaceAll(secret, HIDDEN);
    return PATTERNS.reduce((result, pattern) => result.replace(pattern, HIDDEN), text);
  }
}
