// Release 0.1.0 kept answers under a credential's order of appearance, and not under whose it was.
import type { Outgoing } from './http.js';
import { digest } from './kept.js';

const VOLATILE =
  /request-?id|correlation|idempotency|trace|baggage|telemetry|date$|timestamp|nonce|retry|user-agent/;
const CREDENTIAL = /auth|key|token|secret|passw|credential|cookie|signature|session|webhook/;

/** A step that was given such answers has turned out to use two accounts, so they may have been the other's. */
export class SecondAccount extends Error {
  override name = 'SecondAccount';

  constructor() {
    super('starting the step again, since the answers kept before the upgrade may be for another account');
  }
}

/** Finds those answers for a step that was under way at the upgrade, for as long as it shows one account. */
export class FirstReleaseAnswers {
  /** Whether one has been handed out. */
  areUsed = false;
  #credentials: string[] | undefined;
  #hasSeveral = false;

  /** Undefined for a request with no credentials in its headers, whose identity hasn't changed. */
  identityOf({ method, url, headers, bytes }: Outgoing): string | undefined {
    const stable = [...headers].filter(([name]) => !VOLATILE.test(name));
    const shown = [...new Set(stable.filter(([name]) => CREDENTIAL.test(name)).map(([, value]) => value))];
    if (shown.length === 0) return undefined;

    const first = (this.#credentials ??= shown);
    this.#hasSeveral ||= shown.some((value) => !first.includes(value));
    if (this.#hasSeveral) return undefined;
    const described = stable.map(([name, value]) => [
      name,
      CREDENTIAL.test(name) ? first.indexOf(value) : value,
    ]);
    return digest(JSON.stringify([method, url.href, described]), bytes ?? '');
  }

  get areInDoubt(): boolean {
    return this.areUsed && this.#hasSeveral;
  }
}
